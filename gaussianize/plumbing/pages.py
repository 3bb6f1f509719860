"""HTML pages, which all extend one template and in which users' text stays text."""

from typing import Any

from jinja2 import ChoiceLoader, Environment, PackageLoader, StrictUndefined

from gaussianize.plumbing.printing import cell_text


def render_page(package: str, template: str, **content: Any) -> str:
    loader = ChoiceLoader([PackageLoader(package), PackageLoader(__package__)])
    environment = Environment(loader=loader, autoescape=True, undefined=StrictUndefined)
    environment.filters.update(number=cell_text)
    return environment.get_template(template).render(**content)
