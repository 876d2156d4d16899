from support.server import call

REVIEWER = "---\nname: critic\ndescription: Finds faults\n"
REVIEWER += "tools: Read, Grep, Write\nmodel: haiku\nskills: style\n---\nBe harsh."


def test_a_named_agent_has_its_own_prompt_tools_and_model(project):
    project.write({".claude/agents/x.md": REVIEWER, ".claude/skills/style/SKILL.md": "# Style\n\nUse tabs."})
    helper = call("delegate", task="Look.", agent="critic")
    project.scripted.script("Awful.", agent=helper)
    project.run(helper, call("delegate", task="Look.", agent="critik"))
    main, own = project.scripted.provider.requests[:2]
    assert "- critic (set write): Finds faults" in main.system and "Be harsh." not in main.system
    assert own.system.startswith("Be harsh.") and "Use tabs." in own.system
    assert [tool["name"] for tool in own.tools] == ["read_file", "search"]
    replies = [event.event for event in project.scripted.person.events if event.type == "delegated"]
    assert ["haiku" in event.model for event in replies if event.type == "replied"] == [True]
    assert project.results[0] == "Awful." and "did you mean 'critic'" in project.results[1]


def test_one_that_writes_does_so_under_the_hooks_and_the_rules(project):
    hook = {"PostToolUse": [{"matcher": "Write", "hooks": [{"command": 'touch "$CLAUDE_PROJECT_DIR/formatted"'}]}]}
    project.write({".claude/agents/x.md": REVIEWER})
    project.write({".claude/settings.json": {"hooks": hook, "permissions": {"deny": ["Edit(b)"]}}})
    helper = call("delegate", task="Mend.", agent="critic", write=True)
    project.scripted.script([call("write_file", path=name, content="") for name in "ab"], "Mended.", agent=helper)
    assert project.run(helper).changed == ["a", "formatted"]


def test_limits_and_a_model_of_another_provider(project):
    codex = 'name = "reader"\ndescription = "Reads"\nsandbox_mode = "read-only"\n'
    brief = "---\nname: brief\ndescription: Stops\nmaxTurns: 2\nmodel: ollama:small\n---\n"
    project.write({"~/.codex/agents/r.toml": codex, "~/.claude/agents/b.md": brief})
    helper = call("delegate", task="Look.", agent="brief")
    project.scripted.script(*(call("list_files", glob=glob) for glob in "abc"), agent=helper)
    result = project.run(helper, call("delegate", task="Mend.", agent="reader", write=True))
    assert result.steps == 5 and "limit: steps" in project.results[0] and "only reads" in project.results[1]
    assert "asks for the model ollama:small" in project.notices


def test_a_draft_has_the_same_set_up_and_the_users_hook_works_on_the_copy(project):
    hook = {"PostToolUse": [{"hooks": [{"command": "touch by-hook"}]}]}
    project.write({"~/.claude/settings.json": {"hooks": hook}, "../CLAUDE.md": "MARK-above", "a/CLAUDE.md": "MARK-a"})
    project.write({".claude/commands/go.md": '!`ls "$CLAUDE_PROJECT_DIR"/a`'})
    result = project.run(call("write_file", path=f"{project.root}/a/b", content=""), prompt="/go", draft=True)
    assert result.draft and not (project.root / "by-hook").exists() and result.changed == ["a/b", "by-hook"]
    assert project.scripted.saw("MARK-above") and project.scripted.saw("MARK-a") and not project.notices.count("exit")
