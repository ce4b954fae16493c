#!/usr/bin/env bash
# Replaces an A/B test of a checkout page, with curl alone. See docs/guides/ab-test.md.
set -euo pipefail

url=${ARMFUL_URL:-http://127.0.0.1:8000}
experiment=checkout-$$-$RANDOM
users_a_day=1000
window_seconds=2 # how long a user has to convert; a real test would allow a day or more

# The simulated users, whom armful does not see: conversions per thousand on each page.
old_rate=100
new_rate=170
conversions=0 if_all_old=0 if_all_new=0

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

# Prints each text value of a field. It is enough for these answers; jq is the proper tool.
field() { grep -o "\"$1\":\"[^\"]*\"" | cut -d '"' -f 4; }

serve_a_day() {
    local day=$1 requests="" rewards="" user=0 pages page appetite
    for ((user = 0; user < users_a_day; user++)); do
        requests+=",{\"subject\":\"user-$day-$user\"}"
    done
    pages=$(api POST "/experiments/$experiment/choose/batch" "{\"requests\":[${requests#,}]}" |
        field arm)

    user=0
    for page in $pages; do
        appetite=$((RANDOM * 1000 / 32768))
        if_all_old=$((if_all_old + (appetite < old_rate)))
        if_all_new=$((if_all_new + (appetite < new_rate)))
        if ((appetite < ${page}_rate)); then
            conversions=$((conversions + 1))
            rewards+=",{\"experiment_id\":\"$experiment\",\"subject\":\"user-$day-$user\"}"
        fi
        user=$((user + 1))
    done
    api POST /reward/batch "{\"rewards\":[${rewards#,}]}" >/dev/null
}

page_for() { api POST "/experiments/$experiment/choose" "{\"subject\":\"$1\"}" | field arm; }

api POST /experiments '{
    "id": "'"$experiment"'",
    "arms": ["old", "new"],
    "control": "old",
    "sticky": true,
    "policy": {"name": "thompson", "floor": 0.5},
    "reward": {"window_seconds": '$window_seconds'}
}' >/dev/null
echo "Experiment: $experiment"
echo "One user comes three times, and sees: $(page_for regular) $(page_for regular) $(page_for regular)"

winner=""
for day in {1..10}; do
    serve_a_day "$day"
    if [[ -n $winner ]]; then continue; fi

    sleep "$window_seconds" # overnight, the day's users convert or don't
    verdict=$(api GET "/experiments/$experiment/report" | grep -o '"verdict":{[^}]*}')
    echo "Day $day: $(sed -E 's/.*"summary":"(([^"\\]|\\.)*)".*/\1/; s/\\"/"/g' <<<"$verdict")"
    if [[ $(field state <<<"$verdict") == winner ]]; then
        winner=$(field arm <<<"$verdict")
        api PATCH "/experiments/$experiment" "{\"pinned_arm\":\"$winner\"}" >/dev/null
        echo "Shipped: $winner. The same user now sees: $(page_for regular)"
    fi
done

even_split=$(((if_all_old + if_all_new) / 2))
echo "$((10 * users_a_day)) users made $conversions conversions."
printf 'Gain over an even split: %+d on %d\n' $((conversions - even_split)) "$even_split"
