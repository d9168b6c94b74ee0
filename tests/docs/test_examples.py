import pytest

from tests.docs import examples

PAGE = """
<!-- test after first.md -->
```python
print("it's", open("note").read())
```

<!-- test output -->
```text
{shown}
```
"""


def test_the_first_exchange_runs_as_printed(tmp_path):
    examples.check([examples.ROOT / "README.md"], tmp_path)


@pytest.mark.long
@pytest.mark.timeout(400)
@pytest.mark.parametrize("pages", examples.groups(), ids=lambda pages: "+".join(page.stem for page in pages))
def test_the_examples_run_as_printed(pages, tmp_path):
    examples.check(pages, tmp_path)


def test_the_readme_ends_in_a_trade():
    assert "traded" in examples.read(examples.ROOT / "README.md").shown_lines[-1]


def check(folder, command, shown):
    (folder / "first.md").write_text(f"<!-- test -->\n```sh\n{command}\n```\n")
    (folder / "second.md").write_text(PAGE.format(shown=shown))
    examples.check([folder / "second.md"], folder)


def test_a_page_goes_on_from_another(tmp_path):
    check(tmp_path, "echo 12 lots > note; echo first", "first\nit's ... lots")


@pytest.mark.parametrize(
    ("command", "shown"),
    [("false\necho 1 > note", "it's 1"), ("echo 1 > note", "it's 2"), ("echo 1 > note; echo a", "it's 1\na")],
)
def test_a_failed_command_or_another_output_is_noticed(tmp_path, command, shown):
    with pytest.raises(AssertionError):
        check(tmp_path, command, shown)
