import os
from pathlib import Path

import pytest

from bench.peers.cases import Programs


@pytest.fixture
def programs() -> Programs:
    folder = Path(os.environ.get("BUILD", "build"), "bin")
    if not (folder / "peer_cases").exists():
        pytest.skip(f"{folder}/peer_cases is not built")
    return Programs(folder)
