"""A contract for lint-imports, whose own cannot match the start of a name."""

from importlinter import Contract, ContractCheck, output


def is_hidden_from(importer, imported):
    """A private module belongs to the folder that holds it, and to all below that."""
    folder, is_private, _ = imported.partition("._")
    return bool(is_private) and not f"{importer}.".startswith(f"{folder}.")


class PrivateModules(Contract):
    def check(self, graph, verbose):
        found = [
            f"{importer} -> {imported}"
            for importer in sorted(graph.modules)
            for imported in sorted(graph.find_modules_directly_imported_by(importer))
            if is_hidden_from(importer, imported)
        ]
        return ContractCheck(kept=not found, metadata={"imports": found})

    def render_broken_contract(self, check):
        for line in check.metadata["imports"]:
            output.print_error(line)
