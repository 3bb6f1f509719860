from gaussianize.plumbing.commands import Format, show


def methods(*, format: Format = "table") -> None:
    """List the built-in methods, with their papers and options.

    Example: fewshot methods --format markdown

    Parameters
    ----------
    format
        How to print the table.
    """
    from fewshot.reporting.tables import methods_table

    show(*methods_table(), format)
