"""Builds HTML and SVG as an element tree, so that all text is escaped."""

from xml.etree.ElementTree import Element

from cudatool.core.diagnostics import escape_control_characters

Content = Element | str | None


def create_tag(selector: str, *content: Content, **attributes: object) -> Element:
    """Create an element from a `selector` such as `p.note`. Omit attributes that are None or False."""
    name, *classes = selector.split(".")
    element = Element(name, {"class": " ".join(filter(None, classes))} if any(classes) else {})
    for key, value in attributes.items():
        if value is not None and value is not False:
            text = "" if value is True else f"{value:.6g}" if isinstance(value, float) else str(value)
            element.set(key.replace("_", "-"), escape_control_characters(text))
    for child in content:
        if isinstance(child, Element):
            element.append(child)
        elif child and len(element):
            element[-1].tail = (element[-1].tail or "") + escape_control_characters(child)
        elif child:
            element.text = (element.text or "") + escape_control_characters(child)
    return element


def create_svg(width: float, height: float, description: str, *content: Content, top: float = 0) -> Element:
    view_box = f"0 {top:g} {width:g} {height - top:g}"
    return create_tag("svg", *content, viewBox=view_box, role="img", aria_label=description)
