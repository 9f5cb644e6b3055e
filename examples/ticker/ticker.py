import scheduld

worker = scheduld.connect()
ticker = worker.tick(2, lambda tick: print("tick for", tick.slot))


def stop_ticking(_: scheduld.Tick) -> None:
    worker.clear(ticker)
    print("cleared the tick")


worker.after(10, stop_ticking)
worker.run()
