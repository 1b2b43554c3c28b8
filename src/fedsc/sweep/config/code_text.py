"""What of a Python file can bear on a result, as text to be hashed."""

import ast

# With any of these, code may reach a definition without naming it.
_REFLECTION = {
    "globals",
    "vars",
    "locals",
    "eval",
    "exec",
    "modules",
    "import_module",
    "__import__",
}


def code_text(source: bytes, name: str | None = None) -> str:
    """Without comments and docstrings. For one `name`, also without definitions that it never uses.

    So a method, a metric and a data source can share a file, and an edit to one reruns no other.
    """
    tree = ast.parse(source)
    for node in ast.walk(tree):
        documented = ast.Module | ast.ClassDef | ast.FunctionDef
        if isinstance(node, documented) and ast.get_docstring(node) is not None:
            del node.body[0]
    if name and not _REFLECTION & words(tree):
        body = [node for node in tree.body if not _is_main_block(node)]
        own = {node.name for node in body if isinstance(node, ast.ClassDef)}
        parts = [(node, _only_defines(node, own), words(node)) for node in body]
        used, before = {name}, set[str]()
        while used != before:
            kept = [(node, said) for node, names, said in parts if not names or names & used]
            used, before = used.union(*(said for _, said in kept)), used
        tree.body = [node for node, _ in kept]
    return ast.unparse(tree)


def words(tree: ast.AST) -> set[str]:
    """All names in it, and all strings, which may be names."""
    values = (value for node in ast.walk(tree) for _, value in ast.iter_fields(node))
    return {word for value in values if isinstance(value, str) for word in value.split(".")}


def _only_defines(node: ast.stmt, own_classes: set[str]) -> set[str]:
    """The names that it binds, if it does nothing else. A decorator or a base may register it."""
    if isinstance(node, ast.FunctionDef | ast.ClassDef) and not node.decorator_list:
        bases = [*node.bases, *node.keywords] if isinstance(node, ast.ClassDef) else []
        return set() if any(words(base) & own_classes for base in bases) else {node.name}
    if isinstance(node, ast.Import | ast.ImportFrom) and node.names[0].name != "*":
        return {(alias.asname or alias.name).partition(".")[0] for alias in node.names}
    if isinstance(node, ast.Assign) and isinstance(node.value, ast.Call):
        names = {target.id for target in node.targets if isinstance(target, ast.Name)}
        return names if "FederatedMethod" in words(node.value.func) else set()
    return set()


def _is_main_block(node: ast.stmt) -> bool:
    is_if = isinstance(node, ast.If) and not node.orelse
    return is_if and ast.unparse(node).startswith("if __name__ == '__main__':")
