"""One run as one HTML page, which needs no other file and runs no script."""

import io
import warnings
from os import PathLike
from pathlib import Path
from typing import Any

from jinja2 import Environment, PackageLoader
from markupsafe import Markup
from matplotlib import rc_context
from matplotlib.figure import Figure

from hyperrec.data.split import describe_split
from hyperrec.errors import HyperrecError
from hyperrec.experiments import plots
from hyperrec.experiments.comparison import RunOrFolder, compare
from hyperrec.files import atomic
from hyperrec.mappings import flatten, merged
from hyperrec.run.run import Run, load_run

_TITLE = "<title>hyperrec report"


def report(run: RunOrFolder, out: str | PathLike[str]) -> Path:
    """Write a run's figures, plots and settings as one HTML page, which needs no other file.

    Args:
        run: a run, or its folder.
        out: the file to write. It replaces no file but an earlier report.

    Returns:
        The page's path.

    Example:
        >>> hr.report(hr.fit(data, "popular", verbose=False), "report.html").name
        'report.html'
    """
    path, run = Path(out), run if isinstance(run, Run) else load_run(run)
    if path.is_dir() or (path.is_file() and _TITLE.encode() not in path.read_bytes()[:1000]):
        raise HyperrecError(f"{path} exists and is not an earlier report; choose another name")
    manifest, figures = run.manifest, run.evaluate()
    part, baseline = next(reversed(figures), None), manifest.baseline
    drawings = (plots.learning_curves, plots.hyperedge_sizes, plots.attention, plots.embedding_map)
    templates = Environment(loader=PackageLoader("hyperrec", "experiments"), autoescape=True)
    page = templates.get_template("report.html").render(
        manifest=manifest,
        protocol=describe_split(manifest.protocol),
        part=part,
        figures=figures,
        baseline=baseline.recipe if baseline else "popular",
        baselines=merged(baseline.metrics if baseline else manifest.popularity, manifest.biases),
        slices=compare({"": run}, part=part).results.to_dict("records")
        if part and run.has_held_out_lists
        else [],
        plots={draw.__name__: _svg(draw(run), draw.__name__) for draw in drawings},
        settings={k: x for k, x in flatten(manifest.settings).items() if x is not None},
    )
    with atomic(path) as partial:
        partial.write_text(page, encoding="utf-8")
    return path


def _svg(figure: Figure | None, name: str) -> Markup | None:
    if figure is None:
        return None
    text = io.StringIO()
    # Text stays text, so the browser's fonts draw whatever Matplotlib's own lacks.
    style: Any = plots.STYLE | {"svg.fonttype": "none", "svg.hashsalt": name}
    with rc_context(style), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph")
        figure.savefig(
            text, format="svg", metadata=dict.fromkeys(["Creator", "Date", "Format", "Type"])
        )
    return Markup(text.getvalue()[text.getvalue().index("<svg") :])
