import contextlib
import os
import shutil
import socket
import subprocess
import sys

import pytest

from benchmarks.cluster import kill_tree, wait_for

# The cells of MLflow's table that lie whole inside its window: each row's texts, by their columns' headers.
CELLS_IN_VIEW = """() => {
    const frame = document.querySelector('.ag-root').getBoundingClientRect();
    const headers = {}, rows = [];
    for (const header of document.querySelectorAll('.ag-header-cell'))
        headers[header.getAttribute('col-id')] = header.innerText.trim();
    for (const cell of document.querySelectorAll('.ag-row .ag-cell')) {
        const box = cell.getBoundingClientRect(), row = cell.closest('.ag-row').getAttribute('row-index');
        if (box.right <= frame.right && box.bottom <= frame.bottom && cell.scrollWidth <= cell.clientWidth)
            (rows[row] ??= {})[headers[cell.getAttribute('col-id')]] = (cell.querySelector('a') ?? cell).innerText;
    }
    return rows;
}"""


def chromium_path():
    return shutil.which("chromium") or shutil.which("chromium-browser") or pytest.skip("needs chromium on PATH")


@contextlib.contextmanager
def new_page(**options):
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=chromium_path(), args=["--disable-background-networking"])
        yield browser.new_context(**options).new_page()


@contextlib.contextmanager
def mlflow_server(project, port):
    """On the project's mlflow.db."""
    command = [sys.executable, "-m", "mlflow", "server", "--workers=1", f"--port={port}"]
    environment = os.environ | {"MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false"}
    server = subprocess.Popen([*command, "--backend-store-uri=sqlite:///mlflow.db"], cwd=project, env=environment)

    def listens():
        with contextlib.suppress(OSError), socket.create_connection(("127.0.0.1", port)):
            return True

    try:
        wait_for(listens)
        yield
    finally:
        kill_tree(server.pid)
        server.wait()


def check_report(path, figures):
    """Opens a report in Chromium with no network, and returns its text."""
    with new_page(offline=True) as page:
        problems = []
        page.on("console", lambda message: problems.append(message.text))
        page.on("pageerror", lambda error: problems.append(error))
        page.on("request", lambda request: request.url.startswith(("file:", "data:")) or problems.append(request.url))
        page.goto(path.as_uri())
        widths = page.eval_on_selector_all("img", "images => images.map(image => image.naturalWidth)")
        assert len(widths) >= figures and all(widths)
        assert not problems and not page.query_selector("script")
        return page.inner_text("body")
