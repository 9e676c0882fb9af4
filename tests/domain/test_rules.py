import re

from hypothesis import given
from hypothesis import strategies as st

from guardcal.domain.names import StreamName
from guardcal.domain.rules import Inheritance, PolicyRule, RuleIndex, patterns_that_differ

names = st.text("ab[?", min_size=1, max_size=3)
patterns = st.text("ab[?**", min_size=1, max_size=3) | st.just("*")
budgets = st.fixed_dictionaries({"budget": st.sampled_from([0.1, 0.2, 0.3])})
rule_lists = st.lists(st.builds(PolicyRule, patterns, patterns, budgets), max_size=6)
streams = st.builds(StreamName, names, names)


def covers(source, detector, name):
    pairs = ((source, name.source), (detector, name.detector))
    return all(re.fullmatch(".*".join(map(re.escape, p.split("*"))), text) for p, text in pairs)


def budget(rules, name):
    return Inheritance({}, {}, RuleIndex(rules)).policy(name, {}).budget


@given(rule_lists, streams)
def test_the_last_matching_rule_wins(rules, name):
    matching = [r.policy["budget"] for r in rules if covers(r.source, r.detector, name)]
    assert budget(rules, name) == [0.02, *matching][-1]


@given(rule_lists, streams, st.data())
def test_no_stream_changes_outside_the_patterns_that_differ(old, name, data):
    new = data.draw(st.permutations(old + data.draw(rule_lists)))[: data.draw(st.integers(0, 9))]
    if not any(covers(*pair, name) for pair in patterns_that_differ(old, new)):
        assert budget(old, name) == budget(new, name)
