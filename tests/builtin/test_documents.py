import io
import json
import random

import pypdf
import pytest

from support.context import Bench
from support.documents import PNG, pdf
from treadle_tools import tasks
from treadle_tools.builtin.edit_file import edit_file
from treadle_tools.builtin.read_file import read_file
from treadle_tools.builtin.write_file import write_file
from treadle_tools.files.notebook import Notebook
from treadle_tools.files.pdf import extract
from treadle_tools.output import ToolError


def code(source, *outputs):
    lines = source.splitlines(keepends=True)
    return {"cell_type": "code", "execution_count": 1, "metadata": {}, "outputs": list(outputs), "source": lines}


def plot(data=PNG):
    return {"output_type": "display_data", "data": {"image/png": data + "\n", "text/plain": ["<Figure>"]}}


def notebook(*cells, **layout):
    book = {"cells": cells, "metadata": {"language_info": {"name": "python"}}, "nbformat": 4, "nbformat_minor": 4}
    return json.dumps(book, **{"indent": 1, "ensure_ascii": False} | layout) + "\n"


def test_a_notebook_is_its_cells_and_results(tmp_path):
    cells = [
        {"cell_type": "markdown", "source": "# Café"},
        code('print("a")\nplot()', {"output_type": "stream", "name": "stdout", "text": ["10%\r100%\n"]}, plot()),
        code("1/0", {"output_type": "error", "traceback": ["\x1b[31mZeroDivisionError\x1b[0m: no"]}),
        code("df", {"output_type": "execute_result", "data": {"text/html": "<table>", "text/plain": "a  b"}}),
    ]
    output = Bench(tmp_path, {"a.ipynb": "\ufeff" + notebook(*cells)}).call(read_file, path="a.ipynb")
    assert output.text.split("\n\n") == [
        "[A notebook: 4 cells, python. edit_file matches the text of its cells.]",
        "[Cell 1: markdown]\n# Café",
        '[Cell 2: code, run 1]\nprint("a")\nplot()\n[stdout]\n100%\n[Cell 2\'s image]',
        "[Cell 3: code, run 1]\n1/0\n[error]\nZeroDivisionError: no",
        "[Cell 4: code, run 1]\ndf\n[result]\na  b\n",
    ]
    assert [image.data for image in output.images] == [PNG]


def test_a_long_notebook_comes_in_parts_each_with_its_own_images(tmp_path):
    log = {"output_type": "stream", "text": ["x" * 100_000, "\n", *(f"epoch {n}\n" for n in range(5000))]}
    text = notebook(code("train()", log), code("bad()", plot("AAAA")), *(code(f"p({n})", plot()) for n in range(20)))
    bench = Bench(tmp_path, {"a.ipynb": text})
    last = bench.call(read_file, path="a.ipynb", offset=-8)
    assert len(last.images) == 2 and "p(19)" in last.text
    assert bench.error(write_file, path="a.ipynb", content="{}")
    whole = bench.call(read_file, path="a.ipynb")
    assert len(whole.text) < 3000 and "epoch 4999" in whole.text and len(whole.images) == 7
    assert "Cell 2's image is damaged" in whole.text and "from Cell 10's image on" in whole.text
    assert not bench.call(write_file, path="a.ipynb", content="{}").is_error


@pytest.mark.parametrize("text", ['<<<<<<< HEAD\n{"cells": []}', "[]", '{"cells": [{"source": 1}]}', "[" * 40_000])
def test_a_broken_notebook_is_plain_text(tmp_path, text):
    assert Bench(tmp_path, {"a.ipynb": text}).call(read_file, path="a.ipynb").text == text


@pytest.mark.parametrize("end", ["\n", "\r\n"])
@pytest.mark.parametrize(
    "layout", [{}, {"indent": "\t", "ensure_ascii": True}, {"indent": None, "separators": (",", ":")}]
)
def test_an_edit_matches_a_cell_as_it_was_shown_and_changes_nothing_else(tmp_path, layout, end):
    def saved(source):
        echo = {"output_type": "stream", "text": ['say("é")\n']}
        return notebook(code("x = 1\n", echo, plot()), code(source), **layout).replace("\n", end).encode()

    bench = Bench(tmp_path, {"a.ipynb": saved('if x:\n    say("é")')})
    bench.call(edit_file, path="a.ipynb", old_string='x:\n    say("é")\n', new_string='x:\n    a()\n    say("\\n")\n')
    assert (bench.root / "a.ipynb").read_bytes() == saved('if x:\n    a()\n    say("\\n")')
    assert "occurs 2 times" in bench.error(edit_file, path="a.ipynb", old_string="x", new_string="y")
    bench.call(edit_file, path="a.ipynb", old_string='"python"', new_string='"julia"')
    assert "julia" in bench.call(read_file, path="a.ipynb").text


def test_a_pdf_is_the_text_of_its_pages(tmp_path):
    long = pdf(*(f"Page {n} says {'so ' * 1000}" for n in range(1, 41)))
    bench = Bench(tmp_path, {"short": pdf("Crème brûlée", ""), "long.pdf": long})
    assert bench.call(read_file, path="short").text.startswith("[Page 1]\nCrème brûlée\n\n[Page 2]\n[No text;")
    assert bench.call(read_file, path="long.pdf").text.endswith("[Pages 1 to 16 of 40. Continue with offset=17.]")
    assert bench.call(read_file, path="long.pdf", offset=17, limit=1).text.startswith("[Page 17]\nPage 17 says")
    assert bench.call(read_file, path="long.pdf", offset=-1).summary == "1 of 40 pages"
    assert "only 40 pages" in bench.error(read_file, path="long.pdf", offset=41)


def test_a_locked_or_damaged_pdf_gets_a_plain_error(tmp_path, capfd):
    writer, locked = pypdf.PdfWriter(io.BytesIO(pdf("Secret"))), io.BytesIO()
    writer.encrypt("made-up")
    writer.write(locked)
    bench = Bench(tmp_path, {"locked.pdf": locked.getvalue(), "cut.pdf": pdf("Words")[:200]})
    assert "needs a password" in bench.error(read_file, path="locked.pdf")
    assert "can't be read as a PDF" in bench.error(read_file, path="cut.pdf")

    assert capfd.readouterr().err == ""

    generator = random.Random(1)
    for _ in range(200):
        data = bytearray(pdf("One", "Two"))
        for _ in range(5):
            data[generator.randrange(5, len(data))] = generator.randrange(256)
        try:
            assert extract(io.BytesIO(data), "a.pdf", 1, 10)[0].startswith("[Page 1]")
        except ToolError as error:
            assert "a.pdf" in str(error)


def test_a_pdf_that_takes_too_long_is_stopped(tmp_path, monkeypatch):
    monkeypatch.setattr(tasks, "MAX_SECONDS", 0.3)
    bench = Bench(tmp_path, {"slow.pdf": pdf("a) Tj (" * 3_000_000)})
    assert "Stopped after" in bench.error(read_file, path="slow.pdf")


def test_a_long_result_in_a_script_without_spaces_keeps_its_start():
    cell = {"cell_type": "code", "source": "", "outputs": [{"output_type": "stream", "text": "字" * 2000}]}
    assert Notebook(json.dumps({"cells": [cell]})).parts[-1] == f"[stdout]\n{'字' * 1000} […]\n"
