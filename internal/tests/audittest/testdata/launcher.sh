# A launcher that neither execs its gateway nor passes signals on to it.
node testdata/gateway.cjs "$@"
echo "the gateway has ended" >&2
