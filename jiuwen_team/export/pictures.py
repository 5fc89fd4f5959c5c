"""Pictures that Word and PDF can hold."""

import io

from PIL import Image, ImageOps

from jiuwen_team.export.document import ImageSource

MAX_PIXELS = 50_000_000
WIDTH, HEIGHT = 453.0, 620.0  # points of an A4 page within its margins, less space for a caption


def printable(image: ImageSource) -> ImageSource:
    """Decode each picture and save it afresh, so that a damaged one costs its figure and not the whole export."""

    def load(source: str) -> bytes | None:
        if not (data := image(source)):
            return None
        saved = io.BytesIO()
        try:
            with Image.open(io.BytesIO(data), formats=["PNG", "JPEG", "GIF", "WEBP"]) as picture:
                if picture.width * picture.height > MAX_PIXELS:
                    return None
                upright = ImageOps.exif_transpose(picture)
                if picture.format == "JPEG":
                    upright.convert("RGB").save(saved, "JPEG", quality=92)
                else:
                    # On white, since an alpha channel costs a PDF much memory and shows only the paper.
                    paper, drawn = Image.new("RGB", upright.size, "white"), upright.convert("RGBA")
                    paper.paste(drawn, mask=drawn)
                    paper.save(saved, "PNG", compress_level=3)
        except (OSError, SyntaxError, ValueError, Image.DecompressionBombError):
            return None
        return saved.getvalue()

    return load


def printed_width(data: bytes) -> float:
    """Return a picture's width in points: as wide as on a screen, unless the page is too small for that."""
    with Image.open(io.BytesIO(data)) as picture:
        return min(picture.width * 0.75, WIDTH, HEIGHT * picture.width / picture.height)
