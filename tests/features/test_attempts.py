"""--race and --escalate."""

import asyncio
import sys

import pytest

from support.projects import commit_all, contents, git, node_project, only_tier, python_project
from support.server import call, shell
from support.shells import every_tier, write
from treadle import Decision, UsageError, tool
from treadle.config.settings import Settings
from treadle.config.state_dirs import StateDirs
from treadle.core.workspaces import build_workspace
from treadle.evals.save.retell import retell
from treadle.events import Notice
from treadle.session import drafts
from treadle.session.timeline import timeline

GIVE_UP = call("give_up", reason="No luck.")


def script(scripted, *attempts):
    for number, items in enumerate(attempts, 1):
        scripted.script(*items, agent={"id": f"attempt-{number}"})


def undo(root):
    async def run():
        async with build_workspace(Settings(root), StateDirs(root)) as workspace:
            await workspace.checkpoints.apply(await workspace.checkpoints.plan_undo())

    asyncio.run(run())


def answer(value, number):
    return shell(f"echo 'ANSWER = {value}' > src/calc/__init__.py; touch by-{number}")


@every_tier
def test_a_race_in_an_editable_install_applies_only_the_attempt_that_passes(scripted, monkeypatch, tier):
    only_tier(monkeypatch, tier)
    check = python_project(scripted.root)
    before = contents(scripted.root)
    gut_the_test = shell("echo > tests/test_calc.py; touch by-2")
    script(scripted, [answer(41, 1), "Done.", GIVE_UP], [gut_the_test], [answer(42, 3), "It is 42."])
    result = scripted.run(race=3, verify=check)
    assert (result.status, result.answer, result.draft) == ("done", "It is 42.", None)
    assert result.changed == ["by-3", "src/calc/__init__.py"] and result.verify.passed
    assert [attempt.chosen for attempt in result.attempts] == [False, False, True]
    assert result.cost_usd == pytest.approx(sum(attempt.cost_usd for attempt in result.attempts))
    assert contents(scripted.root) == before | {"by-3": b"", "src/calc/__init__.py": b"ANSWER = 42\n"}
    assert not list(StateDirs(scripted.root).copies.glob("*"))
    undo(scripted.root)
    assert contents(scripted.root) == before


@every_tier
def test_racing_dev_servers_do_not_meet(scripted, monkeypatch, tier):
    only_tier(monkeypatch, tier)
    check = node_project(scripted.root)

    def serving(name):
        wait = "until true </dev/tcp/127.0.0.1/48731; do sleep 0.05; done 2>/dev/null"
        return [
            shell(f"echo \"module.exports = '{name}'\" > name.js"),
            shell("node server.js", background=True),
            shell(wait),
        ]

    script(
        scripted,
        [*serving("one"), GIVE_UP],
        [*serving("two"), GIVE_UP],
        [*serving("right"), call("job", id="1", stop=True)],
    )
    result = scripted.run(race=3, verify=check)
    assert (result.status, result.changed) == ("done", ["name.js"]) and not scripted.saw("EADDRINUSE")
    assert "right" in (scripted.root / "name.js").read_text()


@pytest.mark.linux
def test_the_first_to_pass_stops_the_rest(scripted):
    script(scripted, [shell("touch slow; sleep 600")], [shell("touch made")])
    result = scripted.run(race=2, verify="ls made")
    assert [attempt.status for attempt in result.attempts] == ["interrupted", "done"] and result.changed == ["made"]


@pytest.mark.parametrize("tier", ["bubblewrap", "landlock"])
def test_each_rung_starts_clean_and_the_last_failure_is_kept(scripted, monkeypatch, tier):
    only_tier(monkeypatch, tier)
    write(scripted.root / "mine", "mine")
    first = [shell("touch first ~/first; echo the first context"), GIVE_UP]
    script(scripted, first, [shell("ls first ~/first || touch second; rm mine"), "Done."])
    result = scripted.run(escalate=("low", "claude-sonnet-5-5:high"), verify="false")
    made = [(attempt.model, attempt.effort, attempt.status) for attempt in result.attempts]
    assert made == [("claude-opus-5-5", "low", "gave_up"), ("claude-sonnet-5-5", "high", "unverified")]
    assert (result.status, result.changed, contents(scripted.root)) == ("unverified", [], {"mine": b"mine"})
    assert "the first context" not in str(scripted.provider.requests[-1])
    assert drafts.load(StateDirs(scripted.root), result.draft).copy.changes().paths == ["mine", "second"]


@pytest.mark.linux
def test_a_rung_that_passes_spares_the_dearer_one(scripted):
    result = scripted.run(escalate=("low", "high"), race=2, verify="true")
    assert [attempt.effort for attempt in result.attempts] == ["low", "low"]


@pytest.mark.linux
def test_attempts_share_the_budget(scripted):
    script(scripted, *[[call("read_file", path=str(number)) for number in range(9)]] * 4)
    result = scripted.run(race=2, escalate=("low", "high"), verify="true", max_steps=5)
    assert (result.status, result.reason, result.steps, len(result.attempts)) == ("limit", "steps", 5, 2)


def test_they_need_a_check(scripted):
    with pytest.raises(UsageError, match="need --verify"):
        scripted.run(race=2)


@pytest.mark.parametrize(
    ("name", "text", "status"),
    [("notes", "a\nb\nc\nmine\n", "done"), ("notes", "mine\nb\nc\n", "unverified"), ("veto", "", "unverified")],
)
@pytest.mark.linux
def test_the_users_edits_meanwhile_are_kept_and_the_merged_tree_is_checked(scripted, name, text, status):
    write(scripted.root / "notes", "a\nb\nc\n")

    def user_edits(request):
        write(scripted.root / name, text)
        return "Done."

    script(scripted, [shell("sed -i s/^a/A/ notes"), user_edits])
    result = scripted.run(race=1, verify="grep -q A notes && ! ls veto")
    assert (result.status, bool(result.draft)) == (status, status != "done")
    wanted = {"notes": b"A\nb\nc\nmine\n"} if status == "done" else {"notes": b"a\nb\nc\n", name: text.encode()}
    assert contents(scripted.root) == wanted


def test_in_place_a_file_that_the_user_edits_too_ends_the_attempts_and_is_kept(scripted, monkeypatch):
    if sys.platform == "linux":
        only_tier(monkeypatch, "landlock")
    write(scripted.root / "notes", "a\n")
    user_edits = lambda _: write(scripted.root / "notes", "mine\n") and "Done."  # noqa: E731
    script(scripted, [shell("echo theirs > notes; touch made"), user_edits])
    result = scripted.run(race=2, escalate=("low", "high"), verify="false")
    assert (result.status, len(result.attempts), contents(scripted.root)) == ("unverified", 1, {"notes": b"mine\n"})
    assert result.reason.endswith("could not be taken back: notes") and result.draft


def test_the_winners_commits_and_installs_come_with_it(scripted):
    node_project(scripted.root)
    install = "mkdir node_modules/new; echo 1 > node_modules/new/index.js; rm -r node_modules/greeting"
    script(scripted, [shell(f"{install}; git switch -qc fix; git mv name.js moved.js; git commit -qm Move")])
    assert scripted.run(race=1, verify="node -e \"require('new')\"").status == "done"
    assert [path.name for path in (scripted.root / "node_modules").iterdir()] == ["new"]
    assert git(scripted.root, "log", "--format=%s%d", "-1") == "Move (HEAD -> fix)\n"
    assert git(scripted.root, "status", "--short") == git(scripted.root, "fsck") == ""


def test_a_typed_answer_and_the_conversation_carry_across(scripted):
    schema = write(scripted.root / "schema.json", '{"type": "object"}')
    commit_all(scripted.root)
    script(scripted, [call("submit", lucky=7), call("submit", again=True)])
    first = scripted.run(race=1, verify="true", schema=schema, prompt="Remember the word heron.")
    second = scripted.run(race=1, verify="true", schema=schema, resume=first.session)
    assert (first.answer, second.answer) == ({"lucky": 7}, {"again": True})
    assert all(word in str(scripted.provider.requests[-1].messages) for word in ("heron", "lucky"))


@pytest.mark.parametrize("tier", ["bubblewrap", "landlock"])
def test_an_interrupt_leaves_the_workspace_as_it_was(scripted, monkeypatch, tier):
    only_tier(monkeypatch, tier)

    async def turn():
        async with scripted.harness(race=2, verify="true") as harness:
            script(
                scripted, [shell("touch made"), lambda _: harness.interrupt() or asyncio.sleep(60)], [shell("sleep 60")]
            )
            return await harness.run_turn("Go.")

    result = asyncio.run(turn())
    assert (result.status, contents(scripted.root)) == ("interrupted", {}) and result.draft


@pytest.mark.linux
def test_a_first_install_is_applied_and_build_output_is_not_trusted(scripted):
    write(scripted.root / "package.json", "{}")
    write(scripted.root / "target/CACHEDIR.TAG")
    script(scripted, [shell("mkdir -p node_modules/new; touch node_modules/new/index.js")])
    assert scripted.run(race=1, verify="ls node_modules/new/index.js").status == "done"
    assert (scripted.root / "node_modules/new/index.js").exists()
    script(scripted, [shell("touch target/built made")])
    result = scripted.run(race=1, verify="ls target/built")
    assert (result.status, result.changed) == ("unverified", [])


def test_a_session_is_read_back_with_each_attempts_steps(scripted):
    script(scripted, [shell("touch lost"), GIVE_UP], [shell("touch made"), "Made."])
    scripted.run(escalate=("low", "high"), verify="ls made")
    (turn,) = timeline(scripted.person.events)
    assert [step.discarded for step in turn.steps] == [True, True, False, False]
    story = str(retell([turn], "model"))
    assert "touch made" in story and "touch lost" not in story


def test_a_race_in_a_draft_ends_in_the_draft(scripted):
    node_project(scripted.root)
    before = contents(scripted.root)
    script(scripted, [shell("node -e \"require('greeting')\" && touch made")])
    result = scripted.run(race=1, draft=True, verify="ls made node_modules/greeting")
    assert (result.status, contents(scripted.root)) == ("done", before)
    assert drafts.load(StateDirs(scripted.root), result.draft).copy.changes().paths == ["made"]


@pytest.mark.linux
def test_a_log_that_both_wrote_does_not_stop_the_winner(scripted):
    write(scripted.root / ".gitignore", "*.log\n")
    script(
        scripted,
        [shell("echo theirs > dev.log; touch made"), lambda _: write(scripted.root / "dev.log", "mine") and "Done."],
    )
    assert scripted.run(race=1, verify="ls made").changed == ["made"]
    assert (scripted.root / "dev.log").read_text() == "mine"


@pytest.mark.linux
def test_an_attempt_cannot_win_by_editing_the_installed_runner(scripted):
    write(scripted.root / "package.json", "{}")
    runner = write(scripted.root / "node_modules/runner/cli.js", "process.exit(1)")
    script(scripted, [shell("echo > node_modules/runner/cli.js")])
    result = scripted.run(race=1, verify="node node_modules/runner/cli.js")
    assert (result.status, runner.read_text()) == ("unverified", "process.exit(1)")


def test_a_person_is_told_which_attempt_asks(scripted):
    script(scripted, [call("write_file", path="made", content="")])
    assert scripted.run(race=1, verify="ls made", mode="ask", decisions=[Decision(True)]).status == "done"
    assert [proposal.title for proposal in scripted.person.proposals] == ["Write made (for attempt 1)"]


@every_tier
@pytest.mark.parametrize(
    ("options", "above"), [({"draft": True}, False), ({"draft": True}, True), ({"race": 1}, False)]
)
def test_an_added_folder_is_only_read_and_both_sides_are_told(scripted, monkeypatch, tmp_path, tier, above, options):
    only_tier(monkeypatch, tier)
    library = write(tmp_path / "projects/library/old", "a canary").parent
    commit_all(library)
    write(library / ".env", "API_KEY=made-up-0123456789abcdef\n")
    scripted.root = write(tmp_path / "projects/app/mine").parent
    commit_all(scripted.root)
    before = contents(library)
    tamper = f"cat {library}/old; rev {library}/.env; touch {library}/new; git -C {library} tag new"
    work = [
        shell(f"{tamper}; touch made && git add made && echo $((6 * 7))nd"),
        call("write_file", path=str(library / "written"), content=""),
    ]
    scripted.script(*work)
    script(scripted, work)
    result = scripted.run(add_dir=(library.parent if above else library,), verify="ls made", **options)
    assert (result.status, result.changed) == ("done", [".git", "made"])
    assert (contents(library), git(library, "tag")) == (before, "")
    assert all(map(scripted.saw, ("a canary", "42nd", "but not change"))) and not scripted.saw("fedcba9876543210")
    assert any("change only the workspace" in notice.text for notice in scripted.events(Notice))


@pytest.mark.parametrize("options", [{"draft": True}, {"race": 1}, {"draft": True, "race": 1}])
@pytest.mark.parametrize("allowed", [False, True])
def test_grants_change_nothing_outside_a_copy_unless_side_effects_are_allowed(scripted, tmp_path, options, allowed):
    outside = write(tmp_path / "outside/old", "a canary").parent

    @tool
    def stamp() -> None:
        (outside / "by-tool").touch()

    work = [
        shell(f"cat {outside}/old; touch {outside}/by-command; touch made"),
        call("write_file", path=str(outside / "by-file"), content="x"),
        call("stamp"),
    ]
    scripted.script(*work)
    script(scripted, work)
    options |= {"allow_write": (outside,), "allow_side_effects": allowed}
    result = scripted.run(own=[stamp], verify="ls made", **options)
    assert result.status == "done" and scripted.saw("a canary")
    assert len(list(outside.glob("by-*"))) == (3 if allowed else 0)
    assert [denial.flag for denial in result.denied] == ([] if allowed else ["--allow-side-effects"] * 2)


@pytest.mark.linux
def test_a_person_can_allow_one_side_effect_of_a_draft(scripted, tmp_path):
    outside = write(tmp_path / "outside/old").parent
    work = [shell(f"touch {outside}/{name}") for name in ("first", "second")]
    scripted.run(*work, draft=True, allow_write=(outside,), decisions=[Decision(True), Decision(False)])
    assert sorted(path.name for path in outside.iterdir()) == ["first", "old"]


def test_a_failed_command_in_a_copy_is_not_told_that_its_own_files_are_hidden(scripted):
    write(scripted.root / "src/mine.py")
    scripted.run(shell("cat src/mine.py; false"), draft=True)
    assert scripted.saw("exit 1") and not scripted.saw("sandbox hides")
