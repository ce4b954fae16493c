from tests.support.in_process import InProcess


def test_unconfirmed_decisions_cost_no_memory_and_lapse(sqlite_url):
    with InProcess(sqlite_url) as armful:
        id = armful.create((), policy="auto", reward={"window_seconds": 60})
        armful.choose(id, [{"candidates": ["seen"]}])
        size = armful.service.updater.current(id).size()
        calls = [{"candidates": [f"ad{n}"], "deferred": True} for n in range(300)]
        unseen = [decision["decision_id"] for decision in armful.choose(id, calls)]
        state = armful.service.updater.current(id)
        assert state.size() <= size + 2_000 and len(state.unsaved) <= 1
        armful.wait(61)
        assert armful.run(armful.service.traffic.confirm(unseen[:1]))[0]["status"] == "late"
        assert armful.report(id).decisions == 1
