"""Rendering charts as PNG and PDF, and saving them. Importing this module imports Matplotlib."""

import io
import logging
import threading
import warnings
from collections.abc import Collection, Sequence
from pathlib import Path
from typing import Any

import matplotlib.style
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from matplotlib.layout_engine import ConstrainedLayoutEngine

from mnarbench._utils.files import check_outputs, escape_file_name, write_bytes
from mnarbench.reporting.document import Picture
from mnarbench.reporting.formats.records import format_csv
from mnarbench.reporting.plotting import Chart

logger = logging.getLogger(__name__)

_MAX_HEIGHT_INCHES = 40
# Matplotlib's rcParams are global, so two threads that drew concurrently would not restore them.
_RC_PARAMS_LOCK = threading.Lock()
_RC_PARAMS: Any = {
    "font.size": 8,
    "axes.titlesize": 8,
    "legend.fontsize": 7,
    "legend.title_fontsize": 6.5,
    "legend.frameon": False,
    "xtick.labelsize": 7,
    "ytick.labelsize": 7,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.linewidth": 0.6,
    "lines.linewidth": 1,
    "lines.markersize": 4,
    "pdf.fonttype": 42,  # Publishers reject Type 3 fonts.
    "text.parse_math": False,  # A $ in a name is text.
}


def render_picture(chart: Chart) -> Picture:
    """Render `chart` for an HTML page, where its caption replaces its title."""
    (png,) = _render_images(chart, ["png"], show_title=False)
    return Picture(chart.caption, png, chart.width)


def save_charts(
    charts: Sequence[Chart], output_directory: Path, show_title: bool, input_paths: Collection[str]
) -> list[Path]:
    """Write each chart as PNG and PDF, and its values as CSV.

    Args:
        charts: The charts, whose names become the file names.
        output_directory: The directory of the files.
        show_title: Whether the images have titles.
        input_paths: If a file would replace one of these, nothing is written.

    Returns:
        The paths of the files.
    """
    paths_by_chart = [_list_chart_paths(chart, output_directory) for chart in charts]
    all_paths = [path for paths in paths_by_chart for path in paths]
    check_outputs(all_paths, input_paths)
    for chart, (png_path, pdf_path, csv_path) in zip(charts, paths_by_chart, strict=True):
        png, pdf = _render_images(chart, ["png", "pdf"], show_title)
        write_bytes(png_path, png, input_paths)
        write_bytes(pdf_path, pdf, input_paths)
        write_bytes(csv_path, format_csv(chart.csv_rows).encode(), input_paths)
    return all_paths


def _list_chart_paths(chart: Chart, output_directory: Path) -> list[Path]:
    stem = escape_file_name(chart.name)
    return [output_directory / f"{stem}.{extension}" for extension in ("png", "pdf", "csv")]


def _render_images(chart: Chart, image_formats: list[str], show_title: bool) -> list[bytes]:
    """Draw `chart` once, and encode it in each of `image_formats`."""
    # The "default" style overrides the user's matplotlibrc until the context ends.
    style_context = matplotlib.style.context(["default", _RC_PARAMS])
    with _RC_PARAMS_LOCK, style_context, warnings.catch_warnings(record=True) as caught_warnings:
        figure = _draw_figure(chart, show_title)
        images = [_encode_figure(figure, image_format) for image_format in image_formats]
    if any("Glyph" in str(warning.message) for warning in caught_warnings):
        logger.warning(
            "The font lacks characters of the figure %s; they show as boxes.", chart.name
        )
    return images


def _draw_figure(chart: Chart, show_title: bool) -> Figure:
    height = min(chart.height, _MAX_HEIGHT_INCHES)
    figure = Figure((chart.width, height), dpi=300, layout="constrained")
    FigureCanvasAgg(figure)
    chart.draw(figure)
    if not show_title:
        figure.suptitle("").set_in_layout(False)
    # With a layout engine, `savefig` would repeat the layout and draw twice for each image.
    ConstrainedLayoutEngine().execute(figure)
    figure.set_layout_engine(None)
    return figure


def _encode_figure(figure: Figure, image_format: str) -> bytes:
    # Without its creation date, a PDF is reproducible byte for byte.
    metadata = {"CreationDate": None} if image_format == "pdf" else None
    buffer = io.BytesIO()
    figure.savefig(buffer, format=image_format, metadata=metadata)
    return buffer.getvalue()
