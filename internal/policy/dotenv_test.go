package policy

import (
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestOnlyTheSecretValuesOfADotenvFileCount(t *testing.T) {
	const text = "API_KEY=plain-value-01 # ours\r\nexport db_password = \"quoted # value-02\"\rSESSION_SECRET='single-value-03'\n" +
		"DATABASE_URL=postgres://app:in-address-04@db/app\n# OLD_TOKEN=commented-out-value\nHOST=a-long-name.example.test\n" +
		"NEXT_PUBLIC_KEY=shown-to-everybody\nPASSWORD=short\nTLS_KEY=/etc/ssl/private.pem\nTOKEN=${ANOTHER_VARIABLE}\nEMPTY_KEY=\n"
	assert.Equal(t, []string{"plain-value-01", "quoted # value-02", "single-value-03", "in-address-04"}, secretValues(text))
}

func FuzzADotenvSecretIsOneLineOfItsFile(f *testing.F) {
	f.Add("export KEY='a long enough value'\r\nURL=a://b:another-long-value@c\n")
	f.Fuzz(func(t *testing.T, text string) {
		for _, value := range secretValues(text) {
			assert.Contains(t, text, value)
			assert.NotRegexp(t, `[\r\n]`, value)
		}
	})
}
