"""Self-contained HTML pages. Templates escape everything that they are given."""

import base64
from typing import Any

import jinja2

_TEMPLATES = jinja2.Environment(
    loader=jinja2.PackageLoader("itcb_jax", "."),
    autoescape=True,
    undefined=jinja2.StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)
_TEMPLATES.filters["png"] = lambda content: (
    "data:image/png;base64," + base64.b64encode(content).decode()
)


def rendered_page(template: str, **values: Any) -> bytes:
    """Render a template, named by its path in the package. Its filter ``png`` embeds an image."""
    return _TEMPLATES.get_template(template).render(values).encode()
