"""A shortcut holds for the methods that it was written for, and not for a subclass's own."""


def overrides(instance: object, base: type, *methods: str) -> bool:
    """Whether the instance's class has replaced any of these methods of ``base``."""
    return any(getattr(type(instance), name) is not getattr(base, name) for name in methods)
