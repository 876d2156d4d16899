"""The built-in tools, in the order in which the model sees them."""

from treadle_tools.builtin.edit_file import edit_file
from treadle_tools.builtin.job import job
from treadle_tools.builtin.list_files import list_files
from treadle_tools.builtin.read_file import read_file
from treadle_tools.builtin.run_shell import run_shell
from treadle_tools.builtin.search import search
from treadle_tools.builtin.web_fetch import web_fetch
from treadle_tools.builtin.write_file import write_file

BUILT_IN = (read_file, write_file, edit_file, list_files, search, run_shell, job, web_fetch)
