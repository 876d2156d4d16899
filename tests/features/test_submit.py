from support.server import call
from treadle.features.submit import HOW


def test_how_to_answer_is_said_once_and_after_the_prompt(scripted, tmp_path):
    (schema := tmp_path / "schema.json").write_text('{"type": "object"}')
    assert scripted.run(call("list_files"), call("submit", n=1), prompt="Count.", schema=schema).answer == {"n": 1}
    messages = str(scripted.provider.requests[-1].messages)
    assert messages.count(HOW[:40]) == 1 and messages.index("Count.") < messages.index(HOW[:40])
