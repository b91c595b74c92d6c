"""Every way to ask whether a store has a layout's objects."""

from layout import LayoutDriftError, check_layout, diff_layout, require_layout


def verdicts(site, warm):
    """Whether each way accepts it: with a layout that has been used before, and with a new one."""
    found = set()
    for get in (lambda: warm), warm.replace:
        found.add(check_layout(site.url, get()).verdict == "compatible")
        try:
            found.add(require_layout(site.url, get()).verdict == "compatible")
        except LayoutDriftError:
            found.add(False)
        found.add(all(each.tolerated for each in diff_layout(site.url, get())))
    return found
