"""What the tests of tools and of importing share."""

from jiuwen_team import Member, Task, Team
from parts import steps, team_script

ONE = [Task(id="a", title="Part a", description="Do it.", member="ann")]


def team_with(model, *tools, **options):
    return Team(model=model.settings(), web=False, members=[Member("ann", tools=tools or None)], **options)


def put(folder, files):
    for path, text in files.items():
        (folder / path).parent.mkdir(parents=True, exist_ok=True)
        (folder / path).write_text(text, "utf-8")


def results(model, task="a"):
    """What the task's calls gave back, in order."""
    return [message.text for message in model.asked(task=task)[-1].messages if message.role == "tool"]


async def use(team, model, *replies):
    """Run one task that gives these replies and then completes."""
    model.script = team_script([], teammate=steps(*replies))
    assert (await team.run("Go", tasks=ONE)).status == "done"
    return results(model)
