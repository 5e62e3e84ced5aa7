# Runs the packaged unit under the guest's systemd. Load helpers, daemon and guest first. The
# functions of daemon.bash that read metrics work on it.

CONFIG=/etc/memrecorder/memrecorderd.conf
STATE=/var/lib/memrecorder
DROP_INS=/etc/systemd/system/memrecorderd.service.d

# Installs the programs as docs/daemon.md says, once for each boot.
unit_setup() {
    [[ -d /run/systemd/system ]] || skip "needs systemd: run 'make test-guest'"
    need curl make
    if [[ ! -e /run/memrecorder-installed ]]; then
        make -s -C "$ROOT" -o all install PREFIX=/usr >/dev/null
        systemd-sysusers
        systemctl daemon-reload
        : >/run/memrecorder-installed
    fi
    cp /usr/share/memrecorder/memrecorderd.conf "$CONFIG"
    # shellcheck disable=SC2034 # daemon.bash uses them
    METRICS=http://127.0.0.1:9747/metrics DAEMON_LOG=/dev/null
    UNIT_SINCE=$EPOCHSECONDS
}

unit_teardown() {
    [[ -n ${UNIT_SINCE-} ]] || return 0
    systemctl stop memrecorderd
    systemctl reset-failed
    # bats shows this only for a test that has failed.
    journalctl --unit memrecorderd --no-pager --output cat --since "@$UNIT_SINCE"
    rm -rf "$STATE"
    if [[ -d $DROP_INS ]]; then
        rm -r "$DROP_INS"
        systemctl daemon-reload
    fi
}

# configure [SETTING...] <<<SECTIONS: adds to the packaged config. A setting is a line of [daemon].
configure() {
    {
        cat /usr/share/memrecorder/memrecorderd.conf
        printf '%s\n' "$@"
        cat
    } >"$CONFIG"
}

add_drop_in() {
    install -D -m 644 -t "$DROP_INS" "/usr/share/memrecorder/systemd/$1.conf"
    systemctl daemon-reload
}

# property NAME: prints it, for the daemon's unit.
property() {
    systemctl show --value --property "$1" memrecorderd
}

property_is() {
    [[ $(property "$1") == "$2" ]]
}

stop_unit() {
    systemctl stop memrecorderd
    assert_equal "$(property Result) $(property ExecMainStatus)" 'success 0'
}

# start_service NAME COMMAND...: runs it as nobody in NAME.service, and waits for its line "ready".
# Call use_nobody first. Its pid is then in $SUBJECT.
start_service() {
    start_subject systemd-run --quiet --pipe --collect --unit "$1" --uid "$NOBODY" --same-dir \
        "$(command -v "$2")" "${@:3}"
    # shellcheck disable=SC2034 # the helpers use it
    SUBJECT=$(systemctl show --value --property MainPID "$1")
    SERVICES+=("$1")
}

stop_services() {
    [[ -z ${SERVICES-} ]] || systemctl stop "${SERVICES[@]}" || :
}
