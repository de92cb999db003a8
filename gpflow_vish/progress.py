"""Progress bars."""

from tqdm import tqdm


def progress_bar(description: str, total: int | None, unit: str, show: bool) -> tqdm:
    """A bar that appears only once the work has taken two seconds, and leaves no trace."""
    return tqdm(
        desc=description,
        total=total,
        unit=f" {unit}",
        unit_scale=unit == "rows",
        delay=2,
        leave=False,
        disable=not show,
    )
