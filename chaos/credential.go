package chaos

import (
	"context"
	"fmt"
	"math"
)

func rotateToken(ctx context.Context, in *injection) (string, error) {
	retire, err := in.rotate(ctx, in.pickUsers())
	if err != nil {
		return "", err
	}
	if len(retire) == 0 {
		return "", missed("the token command gave the same token again")
	}
	wait(ctx, in.lasts)
	for _, refuse := range retire {
		refuse()
	}
	return fmt.Sprintf("tokens rotated: %d", len(retire)), nil
}

func expireToken(ctx context.Context, in *injection) (string, error) {
	refusals := in.Wire.Refusals()
	users := in.pickUsers()
	for _, user := range users {
		in.Credentials.Expire(user)
	}
	if in.endure(ctx, refusals) == 0 {
		return "", missed("no request carried an expired token")
	}
	return fmt.Sprintf("tokens expired: %d", len(users)), nil
}

// revokeToken ends with a new grant, as when the user signs in again, so that the load can go on.
func revokeToken(ctx context.Context, in *injection) (string, error) {
	refusals := in.Wire.Refusals()
	users := in.pickUsers()
	for _, user := range users {
		in.Credentials.Revoke(user)
	}
	refused := in.endure(ctx, refusals)
	renewed, err := in.rotate(ctx, users)
	switch {
	case err != nil:
		return "", err
	case len(renewed) < len(users):
		return "", fmt.Errorf("the token command gave the revoked token again")
	case refused == 0:
		return "", missed("no request carried a revoked token")
	}
	return fmt.Sprintf("tokens revoked: %d; requests refused: %d", len(users), refused), nil
}

func (in *injection) pickUsers() []int {
	users := in.Credentials.Users()
	return in.random.Perm(users)[:int(math.Ceil(in.share*float64(users)))]
}

func (in *injection) rotate(ctx context.Context, users []int) ([]func(), error) {
	var retire []func()
	for _, user := range users {
		refuse, err := in.Credentials.Rotate(ctx, user)
		if err != nil {
			return nil, err
		}
		if refuse != nil {
			retire = append(retire, refuse)
		}
	}
	return retire, nil
}
