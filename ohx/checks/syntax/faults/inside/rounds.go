// ohx adds this as a test file. It starts the test program again for each round, which takes milliseconds.
package inside

import (
	ohxjson "encoding/json"
	ohxfmt "fmt"
	ohxos "os"
	ohxexec "os/exec"
	ohxregexp "regexp"
	ohxtesting "testing"
)

func TestOhxRounds(t *ohxtesting.T) {
	var settings struct {
		Log, Tests  string
		IsRecording bool
		Rounds      []ohxOrders
	}
	if ohxRound.Log != "" || ohxjson.Unmarshal([]byte("OHX_SETTINGS"), &settings) != nil {
		return
	}
	place := ohxregexp.MustCompile(`(?m)^\s+([^\s/]+_test\.go:\d+): `)
	for number, round := range settings.Rounds {
		round.Log, round.Round, round.IsRecording = settings.Log, number, settings.IsRecording
		orders, _ := ohxjson.Marshal(round)
		child := ohxexec.Command(ohxos.Args[0], "-test.run="+settings.Tests, "-test.timeout=20s")
		child.Env = append(ohxos.Environ(), "OHX_ROUND="+string(orders))
		output, err := child.CombinedOutput()
		if child.ProcessState == nil {
			t.Fatal(err)
		}
		places := []string{}
		for _, found := range place.FindAllSubmatch(output, 100) {
			places = append(places, string(found[1]))
		}
		ended := map[string]interface{}{"round": number, "failed": err != nil, "places": places}
		ohxWrite(settings.Log, map[string]interface{}{"ended": ended})
		ohxfmt.Println("round", number) // A silent run counts as hanging.
	}
}
