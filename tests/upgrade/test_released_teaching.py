from exine.runtime.pollen.model import model_in_use
from exine.runtime.store.database import Store
from exine.runtime.store.review import teachings
from exine.runtime.web.teaching import applying, models
from support.pages import serving
from support.site_store import BY


def test_a_released_teaching_shows_is_taken_back_and_applies_as_a_draft(released):
    released.add_networks()
    released.exine("web user remove reviewer")
    with serving(released.data_dir) as web, Store(released.data_dir) as store:
        page = web.text("/teach")
        assert "Teaching 1 is in use" in page
        assert "interrupted" not in page
        applying.take_back(store, 1, BY, lambda *_: None)
        assert model_in_use(store.data_dir) is None

        [teaching] = teachings.list_teachings(store)
        teachings.advance(store, teaching, "taught", BY)
        assert "Teach again to get a verdict" in web.text("/teach")
        assert "is in use" in applying.apply(store, 1, 1775779200, BY, lambda *_: None)
        assert models.identity_in_use(store.data_dir) == teaching.identity
