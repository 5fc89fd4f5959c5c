"""A report as a PDF. Typst runs our template and reads the report as JSON, so no text ever becomes its source."""

import json
from importlib.resources import files
from pathlib import Path
from tempfile import TemporaryDirectory

import typst

from jiuwen_bus.errors import TeamError
from jiuwen_team.export import columns, pictures
from jiuwen_team.export import document as doc
from jiuwen_teammate.charts.fonts import choose_fonts


def write(report: doc.Document, scratch: str | None) -> bytes:
    # Typst can read nothing outside its root, which holds only what is put there now.
    with TemporaryDirectory(prefix="jiuwen-export-", dir=scratch) as folder:
        root = Path(folder)
        names: dict[bytes, str] = {}

        def encode(node: object) -> dict[str, object]:
            fields = {"type": type(node).__name__, **vars(node)}
            if isinstance(node, doc.DocFigure):
                name = names.setdefault(node.picture, f"{len(names)}.{node.media_type.removeprefix('image/')}")
                (root / name).write_bytes(node.picture)
                fields |= {"picture": name, "width": pictures.printed_width(node.picture)}
            elif isinstance(node, doc.Table):
                fields["size"], fields["widths"] = columns.fit(node, pictures.WIDTH)
            return fields

        data = json.dumps(report, default=encode, ensure_ascii=False)
        fonts = typst.Fonts()
        families = choose_fonts(data, fonts.families(), chinese=report.language == "zh")
        (root / "report.json").write_text(data, "utf-8")
        (root / "report.typ").write_bytes(files(__package__).joinpath("report.typ").read_bytes())
        try:
            inputs = {"fonts": json.dumps(families)}
            return typst.compile(root / "report.typ", root=root, font_paths=fonts, sys_inputs=inputs)
        except typst.TypstError as error:
            raise TeamError("exporting.pdf_failed", cause=error.message) from error
