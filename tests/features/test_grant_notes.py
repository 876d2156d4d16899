from support.server import shell
from treadle import Decision
from treadle.core.gate import grant_of
from treadle.core.hooks import Hook
from treadle_tools.grants import Grant


class Allow(Hook):
    """Stands for `/allow`, typed while a command runs."""

    async def after_call(self, turn, call, output):
        turn.agent.gate.grants.add(Grant("host", "example.com"))
        return output


def test_the_model_hears_once_of_a_grant_made_in_the_middle_of_a_turn(scripted):
    scripted.run(shell("true"), shell("true; true"), hooks=[Allow()])
    assert str(scripted.provider.requests[-1]).count("now allows connections to example.com") == 1


def test_an_answer_to_a_question_is_not_news(scripted):
    scripted.run(shell("true"), mode="ask", decisions=[Decision(True, always=True)])
    assert not scripted.saw("now allows")


def test_a_secret_is_granted_by_path_or_by_name(tmp_path):
    (tmp_path / "credentials").touch()
    values = [grant_of("secret", value, tmp_path).value for value in (".env", "credentials", "STRIPE_*")]
    assert values == [f"{tmp_path}/.env", f"{tmp_path}/credentials", "STRIPE_*"]


def test_allow_secret_lets_a_command_use_a_variable_that_the_model_never_sees(scripted, monkeypatch):
    monkeypatch.setenv("STRIPE_KEY", "made-up-canary-1")
    scripted.run(shell("echo $STRIPE_KEY | tee got"), allow_secret=("STRIPE_KEY",))
    assert (scripted.root / "got").read_text() == "made-up-canary-1\n"
    assert scripted.saw("[secret hidden]") and not scripted.saw("canary")
