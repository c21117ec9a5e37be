"""Holds a drawing of rectangles and text, and encodes it as SVG or PNG."""

import io
from dataclasses import dataclass
from typing import Literal, NamedTuple
from xml.sax.saxutils import escape


class Box(NamedTuple):
    x: float
    y: float
    width: float
    height: float
    fill: str | None
    outline: str | None = None
    stroke: float = 1


class Text(NamedTuple):
    x: float
    y: float
    """The baseline."""
    text: str
    size: float
    color: str
    anchor: Literal["start", "middle", "end"] = "start"


@dataclass
class Drawing:
    width: int
    height: int
    shapes: list[Box | Text]

    def encode_svg(self) -> bytes:
        lines = [
            f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {self.width} {self.height}" width="{self.width}" '
            f'height="{self.height}" font-family="Helvetica, Arial, sans-serif">',
            *map(_format_svg_element, [Box(0, 0, self.width, self.height, "white"), *self.shapes]),
            "</svg>\n",
        ]
        return "\n".join(lines).encode()

    def encode_png(self) -> bytes:
        from PIL import Image, ImageDraw, ImageFont

        scale = 4  # Supersample, because Pillow does not antialias shapes.
        image = Image.new("RGB", (self.width * scale, self.height * scale), "white")
        canvas = ImageDraw.Draw(image)
        for shape in self.shapes:
            x, y = shape.x * scale, shape.y * scale
            if isinstance(shape, Text):
                anchor = {"start": "ls", "middle": "ms", "end": "rs"}[shape.anchor]
                text = shape.text.replace("×", "x")  # Pillow's default font lacks this character.
                canvas.text((x, y), text, shape.color, ImageFont.load_default(shape.size * scale), anchor)
            else:
                outset = shape.stroke * scale / 2 if shape.outline else 0
                corners = (x - outset, y - outset, x + shape.width * scale + outset, y + shape.height * scale + outset)
                canvas.rectangle(corners, shape.fill, shape.outline, round(2 * outset))
        stream = io.BytesIO()
        image.reduce(2).save(stream, "png", compress_level=3)
        return stream.getvalue()


def _format_svg_element(shape: Box | Text) -> str:
    position = f'x="{shape.x:.2f}" y="{shape.y:.2f}"'
    if isinstance(shape, Text):
        style = f'font-size="{shape.size:.1f}" fill="{shape.color}" text-anchor="{shape.anchor}"'
        return f"<text {position} {style}>{escape(shape.text)}</text>"
    outline = f' stroke="{shape.outline}" stroke-width="{shape.stroke}"' if shape.outline else ""
    size = f'width="{shape.width:.2f}" height="{shape.height:.2f}"'
    return f'<rect {position} {size} fill="{shape.fill or "none"}"{outline}/>'
