#!/usr/bin/env bash
# An A/B test of a checkout page, with curl alone. See docs/guides/ab-test.md.
set -euo pipefail

url=${ARMFUL_URL:-http://127.0.0.1:8000}
experiment=checkout-$$-$RANDOM
users_a_day=500
window_seconds=1 # how long a user has to buy; a real test would allow a day or more

# The simulated users, whom armful does not see: purchases and errors in a thousand visits.
old_purchases=100 old_errors=40
new_purchases=200 new_errors=20
purchases=0 if_all_old=0 if_all_new=0

# api METHOD PATH [JSON]
api() {
    local answer
    if ! answer=$(curl --silent --show-error --fail-with-body --max-time 60 --request "$1" \
        --header "Authorization: Bearer ${ARMFUL_ADMIN_KEY:-}" "${url%/}$2" ${3:+--data "$3"}); then
        echo "$answer" >&2
        return 1
    fi
    echo "$answer"
}

# Prints each value of a field. It is enough for these answers; jq is the proper tool.
field() { grep -oE "\"$1\":(\"([^\"\\]|\\\\.)*\"|[^,}]*)" | sed -E 's/^[^:]*:"?//; s/"$//; s/\\"/"/g'; }
first() { field "$1" | sed -n 1p; }

serve_a_day() {
    local prefix=$experiment-$1 requests="" events="" user pages page appetite
    for ((user = 0; user < users_a_day; user++)); do
        requests+=",{\"subject\":\"$prefix-$user\"}"
    done
    pages=$(api POST "/experiments/$experiment/choose/batch" "{\"requests\":[${requests#,}]}" |
        field arm)

    user=0
    for page in $pages; do
        appetite=$((RANDOM * 1000 / 32768))
        if_all_old=$((if_all_old + (appetite < old_purchases)))
        if_all_new=$((if_all_new + (appetite < new_purchases)))
        if ((appetite < ${page}_purchases)); then
            purchases=$((purchases + 1))
            events+=",{\"subject\":\"$prefix-$user\",\"metric\":\"purchase\"}"
        elif ((1000 - appetite <= ${page}_errors)); then
            events+=",{\"subject\":\"$prefix-$user\",\"metric\":\"error\"}"
        fi
        user=$((user + 1))
    done
    api POST /events/batch "{\"events\":[${events#,}]}" >/dev/null
}

page_for() { api POST "/experiments/$experiment/choose" "{\"subject\":\"$1\"}" | field arm; }

plan='{"baseline": 0.1, "lift": 0.4, "daily_subjects": '$users_a_day'}'
forecast=$(api POST /plan "$plan")
echo "Finding a 40% gain takes at most $(first subjects <<<"$forecast") users," \
    "or $(first days <<<"$forecast") days."

api POST /experiments '{
    "id": "'"$experiment"'",
    "arms": ["old", "new"],
    "policy": "ab_test",
    "plan": '"$plan"',
    "reward": {"metric": "purchase", "window_seconds": '$window_seconds'},
    "metrics": {"error": {"better": "lower", "guardrail": true, "window_seconds": '$window_seconds'}},
    "overrides": {"tester": "new"}
}' >/dev/null
echo "Experiment: $experiment"
echo "One user comes three times, and sees: $(page_for regular) $(page_for regular) $(page_for regular)"
echo "The tester, who counts nowhere, sees: $(page_for tester)"

winner=""
for day in {1..10}; do
    serve_a_day "$day"
    if [[ -n $winner ]]; then continue; fi

    sleep "$window_seconds" # overnight, the day's users buy or don't
    report=$(api GET "/experiments/$experiment/report")
    echo "Day $day: $(first summary <<<"$report")"
    if [[ $(first state <<<"$report") == winner && $(first blocked_by <<<"$report") == "[]" ]]; then
        winner=$(first arm <<<"$report")
        api PATCH "/experiments/$experiment" "{\"pinned_arm\":\"$winner\"}" >/dev/null
        echo "Shipped: $winner. The same user now sees: $(page_for regular)"
    fi
done

even_split=$(((if_all_old + if_all_new) / 2))
echo "$((10 * users_a_day)) users made $purchases purchases."
printf 'Gain over an even split: %+d on %d\n' $((purchases - even_split)) "$even_split"
