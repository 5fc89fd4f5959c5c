"""Sources and exports that pass the caps on time and memory, through a whole team."""

from io import BytesIO

import pytest
from reportlab.pdfgen.canvas import Canvas

from jiuwen_team import Team, UsageError
from jiuwen_team.resources import reports
from jiuwen_team.resources.workspace import editing
from jiuwen_teammate.ingest import sources
from parts import done, task, team_script, write


def nested_forms():
    """A PDF of a few kilobytes that draws one line a billion times. No reader could count that beforehand."""
    canvas = Canvas(BytesIO())
    canvas.beginForm("0")
    canvas.drawString(50, 700, "A line of text")
    canvas.endForm()
    for level in range(1, 10):
        canvas.beginForm(str(level))
        for _ in range(10):
            canvas.doForm(str(level - 1))
        canvas.endForm()
    canvas.doForm("9")
    return canvas.getpdfdata()


@pytest.mark.parametrize(
    ("cap", "value", "cause"), [("READ_MEMORY_MB", 100, "it needed more than"), ("READ_SECONDS", 0.5, "it took longer")]
)
async def test_a_source_over_a_cap_is_skipped_and_the_others_are_read(
    model, tmp_path, monkeypatch, caplog, cap, value, cause
):
    monkeypatch.setattr(sources, cap, value)
    (folder := tmp_path / "papers").mkdir()
    (folder / "a.pdf").write_bytes(nested_forms())
    (folder / "b.html").write_text("<p>BYD sold 3,024,417 vehicles.")
    model.script = team_script([task("a", description="Vehicles sold")])
    await Team(model=model.settings(), sources=[folder]).run("Go")
    assert f"Skipped papers/a.pdf: {cause}" in caplog.text
    assert "3,024,417" in model.asked("teammate")[0].text


async def test_an_export_over_a_cap_is_refused_with_the_cause(model, monkeypatch):
    monkeypatch.setattr(reports, "EXPORT_MEMORY_MB", 50)
    table = "|Maker|Sales|\n|-|-|\n" + "|BYD|12|\n" * 10_000
    model.script = team_script([task("a")], teammate=lambda ask: write(ask, table) + done(ask))
    await (team := Team(model=model.settings(), web=False)).run("Go")
    async with editing(team.folder) as workspace:
        with pytest.raises(UsageError, match="cannot be exported: it needed more than 50 MB of memory"):
            await reports.export_file(workspace, reports.last_report(workspace), "pdf")
