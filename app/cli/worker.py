def worker() -> None:
    """Run the rounds that `serve` queues in QUERYWRIGHT_REDIS_URL."""
    from app.service.run import run_worker

    run_worker()
