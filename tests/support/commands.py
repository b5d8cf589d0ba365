"""Runs commands inside the test's process, which is much quicker than the installed command."""

import json
import shlex

from typer.testing import CliRunner

from exine.cli.main import app, error_text
from exine.core.errors import ExineError


class InProcess:
    def __init__(self, data_dir):
        self.runner = CliRunner(env={"EXINE_DATA_DIR": str(data_dir), "EXINE_USER": "tester"})

    def run(self, line):
        return self.runner.invoke(app, shlex.split(line))

    def __call__(self, line):
        result = self.run(line)
        assert result.exit_code == 0, (result.output, result.exception)
        return result.stdout

    def json(self, line):
        return json.loads(self(f"{line} --json"))

    def refusal(self, line):
        result = self.run(line)
        if isinstance(result.exception, ExineError):
            return f"{result.stderr}{error_text(result.exception)}"
        assert isinstance(result.exception, SystemExit), result.exception
        return f"{result.stderr}{result.exception}"
