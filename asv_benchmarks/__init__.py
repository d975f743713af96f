"""fastreg's workloads, the asv suite that tracks them, and the race against its peers."""
