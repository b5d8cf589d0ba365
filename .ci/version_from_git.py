"""Describes the commit for versioningit, which pyproject.toml has call this during a build."""

from versioningit.git import describe_git


def describe(*, project_dir, params):
    """A shallow clone of one commit counts no distance, but must not pass for the release."""
    description = describe_git(project_dir=project_dir, params=params)
    has_own_tag = describe_git(project_dir=project_dir, params=params | {"default-tag": ""}).tag
    if not has_own_tag and description.state == "exact":
        description.state = "distance"
    return description
