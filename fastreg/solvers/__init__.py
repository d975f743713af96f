"""Plain Python that decides which kernels run."""
