package auth

// This file parses and writes password hashes. Mosquitto writes the first two forms:
//
//	$6$SALT$HASH                              SHA-512 of the password and then the salt; not crypt(3)
//	$7$ROUNDS$SALT$HASH                       PBKDF2-HMAC-SHA512
//	$argon2id$v=19$m=KIB,t=N,p=N$SALT$HASH    a PHC string

import (
	"crypto/pbkdf2"
	"crypto/rand"
	"crypto/sha512"
	"crypto/subtle"
	"encoding/base64"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/crypto/argon2"
)

// A hash with higher costs than these would let one login stall all others.
const (
	maxRounds      = 10_000_000
	maxArgonMemory = 1 << 20 // KiB
	maxArgonPasses = 100
)

// These are the parameters of new hashes. Mosquitto 2.0 reads only a salt of 12 bytes, and 2.1 writes this many rounds.
const (
	newRounds      = 1000
	newSaltSize    = 12
	newArgonMemory = 19456
	newArgonPasses = 2
)

type passwordHash struct {
	sum    []byte
	derive func(password []byte) []byte
}

func (h passwordHash) matches(password []byte) bool {
	return subtle.ConstantTimeCompare(h.derive(password), h.sum) == 1
}

func parseHash(text string) (passwordHash, error) {
	fields := strings.Split(text, "$")
	if len(fields) < 4 || fields[0] != "" {
		return passwordHash{}, errors.New("the password is not hashed, or its hash is cut short")
	}
	salt, saltErr := decodeBase64(fields[len(fields)-2])
	sum, sumErr := decodeBase64(fields[len(fields)-1])
	parameters := fields[2 : len(fields)-2]
	var derive func([]byte) []byte
	var err error
	switch form := fields[1]; {
	case form == "6" && len(parameters) == 0 && len(sum) == sha512.Size:
		derive = func(password []byte) []byte {
			digest := sha512.Sum512(slices.Concat(password, salt))
			return digest[:]
		}
	case form == "7" && len(parameters) == 1 && len(sum) == sha512.Size:
		derive, err = pbkdf2Deriver(parameters[0], salt)
	case form == "argon2id" && len(parameters) == 2 && parameters[0] == "v=19" && len(sum) >= 16 && len(sum) <= 1024:
		derive, err = argonDeriver(parameters[1], salt, len(sum))
	default:
		err = errors.New("the hash is cut short, or not in Mosquitto's form $6$, $7$ or $argon2id$")
	}
	if err == nil && (saltErr != nil || sumErr != nil) {
		err = errors.New("the hash is not valid Base64")
	}
	return passwordHash{sum, derive}, err
}

func decodeBase64(text string) ([]byte, error) {
	return base64.RawStdEncoding.DecodeString(strings.TrimRight(text, "="))
}

func pbkdf2Deriver(parameter string, salt []byte) (func([]byte) []byte, error) {
	rounds, err := strconv.Atoi(parameter)
	if err != nil || rounds < 1 || rounds > maxRounds {
		return nil, fmt.Errorf("the hash's rounds must be from 1 to %d", maxRounds)
	}
	return func(password []byte) []byte {
		sum, _ := pbkdf2.Key(sha512.New, string(password), salt, rounds, sha512.Size) // An error leaves nil, which matches nothing.
		return sum
	}, nil
}

func argonDeriver(parameters string, salt []byte, size int) (func([]byte) []byte, error) {
	var memory, passes uint32
	var lanes uint8
	_, err := fmt.Sscanf(parameters, "m=%d,t=%d,p=%d", &memory, &passes, &lanes)
	if err != nil || memory > maxArgonMemory || passes < 1 || passes > maxArgonPasses || lanes < 1 {
		return nil, fmt.Errorf("the hash's costs must be m of at most %d, t from 1 to %d, and p from 1 to 255", maxArgonMemory, maxArgonPasses)
	}
	return func(password []byte) []byte { return argon2.IDKey(password, salt, passes, memory, lanes, uint32(size)) }, nil
}

// HashPBKDF2 hashes a password in the form that Mosquitto 2.0 and 2.1 both read.
func HashPBKDF2(password string) (string, error) {
	salt := randomBytes(newSaltSize)
	sum, err := pbkdf2.Key(sha512.New, password, salt, newRounds, sha512.Size)
	encode := base64.StdEncoding.EncodeToString
	return fmt.Sprintf("$7$%d$%s$%s", newRounds, encode(salt), encode(sum)), err
}

// HashArgon2id hashes a password in a form that costs far more to guess, and to check.
func HashArgon2id(password string) string {
	salt := randomBytes(16)
	sum := argon2.IDKey([]byte(password), salt, newArgonPasses, newArgonMemory, 1, 32)
	encode := base64.RawStdEncoding.EncodeToString
	return fmt.Sprintf("$argon2id$v=19$m=%d,t=%d,p=1$%s$%s", newArgonMemory, newArgonPasses, encode(salt), encode(sum))
}

func randomBytes(n int) []byte {
	b := make([]byte, n)
	rand.Read(b)
	return b
}
