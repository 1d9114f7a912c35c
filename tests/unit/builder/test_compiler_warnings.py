from pathlib import Path

from hypothesis import given
from hypothesis import strategies as st

from hubkernels.builder.compiler_warnings import own_messages

LOG = """\
In file included from a.cpp:1:
.hk/tools/torch/x.h:3:1: warning: not the author's
    3 | int x;
a.cpp: In function 'int f()':
a.cpp:2:10: warning: no return statement [-Wreturn-type]
    2 | int f() {}
/op/my k.cu(7): warning #177-D: variable "y" was never referenced
    int y;

Remark: The warnings can be suppressed
/op/.cache/builds/op/.hk/tools/cuda/y.h(1): warning #1-D: not the author's
/usr/include/z.h:1: warning: not the author's
ptxas info    : 0 bytes gmem
ptxas info    : Used 8 registers
"""


def test_only_messages_about_the_project_are_kept():
    assert own_messages(LOG, Path("/op")) == [
        "a.cpp:2:10: warning: no return statement [-Wreturn-type]\n    2 | int f() {}",
        '/op/my k.cu(7): warning #177-D: variable "y" was never referenced\n    int y;',
        "ptxas info    : 0 bytes gmem\nptxas info    : Used 8 registers",
    ]


@given(st.lists(st.sampled_from(LOG.splitlines())))
def test_lines_in_any_order_bring_in_no_foreign_warning(lines):
    assert "not the author's" not in "".join(own_messages("\n".join(lines), Path("/op")))
