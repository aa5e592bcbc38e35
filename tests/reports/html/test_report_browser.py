"""The report in a real browser, where one is installed."""

import html
import json
import os
import re
import shutil
import subprocess
from pathlib import Path

import pytest

BROWSER = next(
    filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))), None
)
FLAGS = (
    "--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking "
    "--disable-component-update --disable-sync --window-size=1366,768 --dump-dom"
)
MEASUREMENT_SCRIPT = """<script>onload = () => {
  document.querySelectorAll("details").forEach(element => element.open = true);
  const isClipped = element => element.scrollWidth > element.clientWidth;
  document.title = JSON.stringify({
    imageWidths: [...document.images].map(image => image.naturalWidth && image.clientWidth),
    clippedCount: [...document.querySelectorAll("html, .scroll")].filter(isClipped).length,
    brokenLinks: [...document.links].map(a => a.hash).filter(id => !document.querySelector(id)),
  });
};</script>"""


@pytest.mark.skipif(not BROWSER, reason="no Chromium or Chrome on PATH")
def test_report_renders_figures_and_fits_laptop_width(baseline_report, tmp_path):
    path = Path("measured.html").resolve()
    path.write_text(baseline_report.read_text("utf-8") + MEASUREMENT_SCRIPT, "utf-8")
    arguments = [BROWSER, *FLAGS.split(), f"--user-data-dir={tmp_path / 'profile'}"]
    if hasattr(os, "geteuid") and os.geteuid() == 0:  # Chromium's sandbox does not run as root
        arguments.append("--no-sandbox")
    page = subprocess.run(
        [*arguments, path.as_uri()], capture_output=True, encoding="utf-8", check=True, timeout=120
    ).stdout
    measurements = json.loads(html.unescape(re.search("<title>(.*)</title>", page)[1]))
    assert min(measurements["imageWidths"]) > 400
    assert measurements["clippedCount"] == 0
    assert measurements["brokenLinks"] == []
