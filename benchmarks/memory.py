"""The memory of a process with its workers."""


def in_use(processes):
    """Bytes, with each shared page counted once. Where the system cannot tell, once a process."""
    sizes = [process.memory_full_info() for process in processes]
    return sum(getattr(size, "pss", size.rss) for size in sizes)
