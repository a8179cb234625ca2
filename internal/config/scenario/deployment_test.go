package scenario

import "testing"

func TestDeploymentFlagsAreHonouredOrRefused(t *testing.T) {
	const remote, started = "run --url http://localhost:1/mcp ", "run --url http://localhost:{port}/mcp "
	for line, want := range map[string]string{
		"run --replicas 2 -- srv":                                   "a stdio server has no replicas",
		"run --replicas 65":                                         "64",
		"run --replicas 2 --tls":                                    "plain HTTP",
		"run --balance cookie":                                      "add --replicas",
		"run --metrics-url http://localhost:1/metrics":              "HTTP server of your own",
		remote + "--replicas 2":                                     "does not start this server",
		remote + "--replicas 2 -- srv":                              "a port of its own",
		remote + "--fault deploy":                                   "add --deploy-cmd",
		remote + "--fault deploy,for=1s --deploy-cmd true":          "--deploy-cmd decides",
		remote + "--fault none --deploy-cmd true":                   "nothing would run it",
		remote + "--arms pooled --deploy-cmd true":                  "nothing would run it",
		remote + "--metrics-url metrics":                            "not an HTTP URL",
		remote + "--pid 2 --metrics-url http://localhost:1/m":       "one or the other",
		started + "--pid 2 -- srv {port}":                           "watches it already",
		started + "--pre-stop 2s -- srv {port}":                     "this is for a deploy",
		started + "--deploy-to new --fault kill -- srv {port}":      "nothing would run it",
		started + "--deploy-to new --deploy-cmd true -- srv {port}": "one or the other",
		"run --deploy-to new":                                       "a build of your own",
		"run --deploy-to new -- srv":                                "a stdio server has no replicas",
	} {
		refused(t, line, want)
	}
	sc := typed(t, started+"--env A=1 --deploy-to 'B=2 new {port}' -- old {port}")
	equal(t, "the new build", [][]string{sc.Upstreams[0].DeployTo.Command, sc.Upstreams[0].DeployTo.Env}, [][]string{{"new", "{port}"}, {"A=1", "B=2"}})
	equal(t, "a deploy by default", sc.Deploys(0), true)
	if sc := typed(t, remote+"--deploy-cmd true"); len(sc.Faults) != 1 || !sc.Deploys(0) {
		t.Errorf("a deploy command alone gives the faults %+v", sc.Faults)
	}
}
