"""When a channel is told, and of what, with no database."""

from dataclasses import replace
from datetime import UTC, datetime, timedelta

from hypothesis import given
from hypothesis import strategies as st

from guardcal.domain.alerts import Alert
from guardcal.domain.incidents import Notice, agenda
from guardcal.text.incidents import details, headline

START = datetime(2026, 1, 1, tzinfo=UTC)


def alert(id, kind="median_drift", detector="v2", severity="warning"):
    return Alert(
        id, f"s{id}", detector, kind, "firing", severity, None, "it moved", "", START, None
    )


def resolved(firing):
    return replace(firing, state="resolved")


def told(*changes):
    """The second of each message, and the message, for these seconds and alerts."""
    coming = [Notice(i, START + timedelta(seconds=s), a) for i, (s, a) in enumerate(changes)]
    incidents, waiting, sent, due_at = (), [], [], None
    while times := [at for at in (due_at, coming and coming[0].at) if at]:
        now = min(times)
        while coming and coming[0].at <= now:
            waiting.append(coming.pop(0))
        found = agenda(incidents, waiting, now, timedelta(seconds=10))
        incidents, due_at = found.incidents, found.due_at
        waiting = [notice for notice in waiting if notice.id not in found.done]
        if found.message:
            sent.append(((now - START).total_seconds(), found.message))
    assert waiting == []
    return sent


def test_drift_and_breach_of_one_detector_are_blamed_on_a_change_under_its_name():
    kinds = ["median_drift", "p99_drift", "budget_breach"]
    (first, _), (second, message) = told(*((i, alert(i, kinds[i % 3])) for i in range(200)))
    assert (first, second) == (0, 209)
    assert headline(message) == "Warning: Scores moved on 200 streams of the detector v2"
    assert "changed under the same name" in details(message)[0]


def test_another_detector_or_kind_is_another_cause_but_a_silent_guardrail_is_one():
    others = [alert(1), alert(2, detector="v3"), alert(3, "blind"), alert(4, "stale")]
    sent = told(*enumerate([*others, alert(5, "stale", "v3")]))
    assert [at for at, _ in sent] == [0, 1, 2, 3, 14]
    assert headline(sent[-1][1]) == "Warning: Stale on 2 streams"


def about(firing, **parts):
    return replace(firing, facts=parts)


def test_a_headline_names_the_levels_or_members():
    breach = about(
        alert(1, "budget_breach", severity="critical"), levels=["block", "review"], level="block"
    )
    stuck = about(alert(2, "stuck", "panel:input"), members=["v2"])
    assert [headline(message) for _, message in told((0, breach), (0, stuck))] == [
        "Critical: Budget breach at levels block, review on s1 (v2)",
        "Warning: Detector stuck for member v2 on s2 (panel:input)",
    ]


def test_a_headline_does_not_blame_a_level_for_the_main_budgets_breach():
    ((_, message),) = told((0, about(alert(1, "budget_breach"), levels=["log"])))
    assert headline(message) == "Warning: Budget breach (also at level log) on s1 (v2)"


def test_a_headline_counts_members_that_are_too_many_to_list():
    ((_, message),) = told((0, about(alert(1, "stuck"), members=[f"m{n}" for n in range(32)])))
    assert "for members m0, m1, m2 and 29 more on" in headline(message)


def test_a_members_drift_joins_its_detectors_incident_and_the_panels_breach_follows():
    drift = about(alert(2, detector="panel:input"), members=["v2"])
    breach = replace(drift, id=3, kind="budget_breach", facts={})
    other = about(alert(4, detector="panel:input"), members=["toxicity"])
    sent = [message for _, message in told(*enumerate([alert(1), drift, breach, other]))]
    assert [list(message.incident.firing) for message in sent] == [[1], [4], [1, 2, 3]]
    assert "s1 (v2), s2 (panel:input). `guardcal alerts` lists them" in details(sent[2])[1]


def test_a_trickle_is_reported_ever_less_often_and_at_least_every_five_minutes():
    sent = told(*((20 * i, alert(i)) for i in range(60)))
    assert len(sent) <= 6
    assert all(at - 20 * each.id <= 300 for at, message in sent for each in message.alerts)


def test_an_old_incident_does_not_swallow_a_new_alert():
    (_, old), (at, new) = told((0, alert(1)), (16 * 60, alert(2)))
    assert at == 16 * 60
    assert new.incident.id != old.incident.id


def test_an_alert_that_comes_and_goes_unseen_is_told_in_order():
    sent = told((0, alert(1)), (0, resolved(alert(1))), (0, alert(2)))
    assert [headline(m).split(":")[0] for _, m in sent] == ["Warning", "Resolved", "Warning"]


@given(st.lists(st.tuples(st.sampled_from([0, 1, 60, 1_000]), st.integers(0, 3), st.booleans())))
def test_whatever_happens_a_critical_alert_is_told_at_once_and_every_incident_ends(steps):
    changes, firing, now = [], {}, 0
    for wait, stream, worse in steps:
        now += wait
        if stream not in firing:
            firing[stream] = alert(len(changes), severity="critical" if worse else "warning")
        elif worse:
            firing[stream] = replace(firing[stream], severity="critical")
        changes.append((now, firing[stream]))
        if not worse and wait:
            changes.append((now, resolved(firing.pop(stream))))
    sent = told(*changes, *((now + 1, resolved(each)) for each in firing.values()))

    severities = {}
    for _, message in sent:
        assert message.was == severities.pop(message.incident.id, None)
        assert message.lead.state == "firing" or not message.escalates
        assert headline(message)
        assert all(details(message))
        if message.incident.firing:
            severities[message.incident.id] = message.incident.severity
    assert severities == {}
    heard = {each.id for _, message in sent for each in message.alerts if each.state == "resolved"}
    assert heard == {each.id for _, each in changes}
    for at, each in changes:
        if (each.state, each.severity) == ("firing", "critical") and (
            at,
            resolved(each),
        ) not in changes:
            (home,) = {m.incident.id for _, m in sent if each.id in (a.id for a in m.alerts)}
            paged = (
                t for t, m in sent if (m.incident.id, m.incident.severity) == (home, "critical")
            )
            assert min(paged) <= at
