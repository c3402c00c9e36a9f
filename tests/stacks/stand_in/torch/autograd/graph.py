def _engine_run_backward(engine):
    return engine()
