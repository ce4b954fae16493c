"""The dashboard's files. They are served as they are, with no build step."""

from pathlib import Path

FOLDER = Path(__file__).parent
