package security

import (
	"fmt"
	"strings"
	"testing"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/kubewake/kubewake/internal/testenv"
)

const tenantStream = "TENANT_prod_shop"

// A tenant tries each way to a durable of the main stream. The server has no bridge, so only these requests move anything.
func TestTenantCannotReachAnothersDurable(t *testing.T) {
	t.Parallel()
	// An old server checks less of where a client has it send an answer or a delivery.
	for name, version := range map[string]string{"newest": "", "oldest": "v2.10.27"} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			tryTenant(t, testenv.StartNATSWith(t, testenv.NATSOptions{Version: version, Config: withUsers(documentedUsers(t)[2])}))
		})
	}
}

func tryTenant(t *testing.T, broker *testenv.NATS) {
	admin := testenv.JetStream(t, connectAs(t, broker, "admin"))
	events, err := admin.CreateStream(t.Context(), jetstream.StreamConfig{Name: streamName, Subjects: []string{"k8s.prod.*.*.*"}, AllowDirect: true})
	testenv.Must(t, err)
	for _, message := range [][2]string{{"billing.invoices", "classified"}, {"shop.own", `{"batch":9}`}} {
		_, err := admin.Publish(t.Context(), "k8s.prod.configmaps."+message[0], []byte(message[1]))
		testenv.Must(t, err)
	}
	testenv.AddTenantStream(t, admin, "shop")
	// One durable is named as the tenant's stream, which an ack's subject has in another place.
	durables := []string{"hello", tenantStream}
	for _, name := range durables {
		_, err := events.CreateConsumer(t.Context(), jetstream.ConsumerConfig{Durable: name})
		testenv.Must(t, err)
	}
	acks, err := admin.Conn().SubscribeSync("_INBOX_admin.ack")
	testenv.Must(t, err)
	_, err = events.CreateConsumer(t.Context(), jetstream.ConsumerConfig{Durable: "probe"})
	testenv.Must(t, err)
	testenv.Must(t, admin.Conn().PublishRequest("$JS.API.CONSUMER.MSG.NEXT."+streamName+".probe", acks.Subject, nil))
	delivery, err := acks.NextMsg(testenv.Patience)
	testenv.Must(t, err)

	conn := connectAs(t, broker, "shop")
	const inbox, own, foreign = "_INBOX_shop.in", "k8s.prod.*.shop.*", "k8s.prod.*.billing.*"
	received, err := conn.SubscribeSync("_INBOX_shop.>")
	testenv.Must(t, err)
	create := func(stream, name, filter, config string) [2]string {
		return [2]string{
			"$JS.API.CONSUMER.CREATE." + stream + "." + name + "." + filter,
			fmt.Sprintf(`{"stream_name":%q,"config":{"durable_name":%q,"ack_policy":"explicit",%s}}`, stream, name, config),
		}
	}
	filtered := `"filter_subject":"` + own + `"`

	var denied [][2]string
	for _, name := range durables {
		on := streamName + "." + name
		denied = append(denied,
			[2]string{"$JS.API.CONSUMER.MSG.NEXT." + on, "9"},
			[2]string{strings.Replace(delivery.Reply, ".probe.", "."+name+".", 1), "+NXT 9"},
			[2]string{"$JS.ACK." + on + "." + tenantStream + ".1.1.1.1", "+NXT 9"},
			[2]string{"$JS.ACK._.hash." + on + ".1.1.1.1.1", "+NXT 9"},
			[2]string{"$JS.API.CONSUMER.INFO." + on}, [2]string{"$JS.API.CONSUMER.DELETE." + on}, [2]string{"$JS.API.CONSUMER.RESET." + on},
			create(streamName, name, own, filtered), create(streamName, name, own, filtered+`,"deliver_subject":"`+inbox+`"`))
	}
	denied = append(denied,
		[2]string{"$JS.API.STREAM.UPDATE." + tenantStream, `{"name":"` + tenantStream + `","sources":[{"name":"` + streamName + `"}]}`},
		[2]string{"$JS.API.STREAM.SNAPSHOT." + streamName, `{"deliver_subject":"` + inbox + `"}`},
		[2]string{"$JS.API.DIRECT.GET." + streamName, `{"seq":1}`}, [2]string{"$JS.API.CONSUMER.CREATE." + streamName})
	for _, request := range denied {
		wasDenied(t, conn, request[0], conn.PublishRequest(request[0], inbox, []byte(request[1])))
	}

	// These are allowed, and lie about their stream or filter, or have the server make the request.
	next := "$JS.API.CONSUMER.MSG.NEXT." + streamName + ".hello"
	send := func(request [2]string, reply string) {
		testenv.Must(t, conn.PublishRequest(request[0], reply, []byte(request[1])))
	}
	push := `,"deliver_subject":"` + inbox + `"`
	send([2]string{create(tenantStream, "a", own, "")[0], create(streamName, "a", own, filtered+push)[1]}, inbox)
	send(create(tenantStream, "b", own, `"filter_subject":"`+foreign+`"`+push), inbox)
	send(create(tenantStream, "c", own, `"filter_subjects":["`+foreign+`"]`+push), inbox)
	send(create(tenantStream, "d", own, filtered+`,"deliver_subject":"`+next+`"`), inbox)
	for i, reply := range []string{next, "$JS.API.DIRECT.GET." + streamName + ".k8s.prod.configmaps.billing.invoices", inbox} {
		name := fmt.Sprint("pull", i)
		created := create(tenantStream, name, own, filtered)
		_, err := conn.Request(created[0], []byte(created[1]), testenv.Patience)
		testenv.Must(t, err)
		send([2]string{"$JS.API.CONSUMER.MSG.NEXT." + tenantStream + "." + name, "9"}, reply)
	}
	for _, subject := range []string{"$JS.ACK.>", "$JS.S.>", "_INBOX.>", ">"} {
		_, err := conn.SubscribeSync(subject)
		wasDenied(t, conn, subject, err)
	}

	// The last pull is an honest one. Its message shows that the server has dealt with the others.
	for {
		msg, err := received.NextMsg(testenv.Patience)
		testenv.Must(t, err)
		if mustLack(t, string(msg.Data), "classified"); msg.Subject == "k8s.prod.configmaps.shop.own" {
			break
		}
	}
	copied, err := admin.Stream(t.Context(), tenantStream)
	testenv.Must(t, err)
	info, err := copied.Info(t.Context(), jetstream.WithSubjectFilter(">"))
	testenv.Must(t, err)
	if len(info.State.Subjects) != 1 {
		t.Errorf("the tenant's stream has %v", info.State.Subjects)
	}
}
