"""Open a network, whatever its source."""

from pathlib import Path

from evolbrian.errors import DataError, unknown_name
from evolbrian.networks import Network
from evolbrian.networks.files import BUNDLED, read_network
from evolbrian.storage import PathLike


def load_network(source: Network | PathLike) -> Network:
    """Open a saved network, or the bundled "fashion-dense" or "fashion-conv"."""
    if isinstance(source, Network):
        return source
    path = BUNDLED.get(str(source), Path(source))
    if not path.exists():
        raise DataError(f"No such file. {unknown_name('network', str(source), BUNDLED)}")
    return read_network(path)
