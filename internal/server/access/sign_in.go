package access

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"sync/atomic"
	"time"

	"github.com/coreos/go-oidc/v3/oidc"
	"github.com/go-jose/go-jose/v4"
	"github.com/go-jose/go-jose/v4/jwt"
	"golang.org/x/oauth2"
)

const (
	sessionLifetime = 12 * time.Hour
	providerTimeout = 20 * time.Second
)

// SignIn signs users in through OpenID Connect, with the authorization code flow and PKCE. The page keeps the verifier
// between the two steps, so the server needs neither a cookie nor any state.
type SignIn struct {
	Issuer, ClientID, ClientSecret, GroupsClaim string
	// SessionSecret signs the session tokens.
	SessionSecret string

	// provider is discovered at the first sign-in, so that serve starts while it is down.
	provider atomic.Pointer[oidc.Provider]
}

// Challenge is what the page needs to send a user to the provider, and to complete the sign-in afterwards.
type Challenge struct {
	URL      string `json:"url"`
	State    string `json:"state"`
	Verifier string `json:"verifier"`
}

// session holds the claims of a session token.
type session struct {
	jwt.Claims
	Groups []string `json:"groups"`
}

func (s *SignIn) loadConfig(ctx context.Context, pageURL string) (*oauth2.Config, error) {
	if s.provider.Load() == nil {
		provider, err := oidc.NewProvider(ctx, s.Issuer)
		if err != nil {
			return nil, fmt.Errorf("cannot read the configuration of the provider %s: %w", s.Issuer, err)
		}
		s.provider.Store(provider)
	}
	provider := s.provider.Load()
	var metadata struct {
		Scopes []string `json:"scopes_supported"`
	}
	if err := provider.Claims(&metadata); err != nil {
		return nil, err
	}
	// Some providers list groups only for that scope, and others reject a scope that they do not know.
	scopes := []string{oidc.ScopeOpenID, "email"}
	if slices.Contains(metadata.Scopes, "groups") {
		scopes = append(scopes, "groups")
	}
	return &oauth2.Config{ClientID: s.ClientID, ClientSecret: s.ClientSecret, Endpoint: provider.Endpoint(), RedirectURL: pageURL, Scopes: scopes}, nil
}

func withProviderClient(ctx context.Context) context.Context {
	return oidc.ClientContext(ctx, &http.Client{Timeout: providerTimeout})
}

// deriveNonce binds an ID token to the browser that holds verifier, even if the provider ignores PKCE.
func deriveNonce(verifier string) string { return hashSecret("nonce " + verifier) }

// Begin starts a sign-in that returns to pageURL.
func (s *SignIn) Begin(ctx context.Context, pageURL string) (Challenge, error) {
	config, err := s.loadConfig(withProviderClient(ctx), pageURL)
	if err != nil {
		return Challenge{}, err
	}
	state, verifier := oauth2.GenerateVerifier(), oauth2.GenerateVerifier()
	return Challenge{config.AuthCodeURL(state, oauth2.S256ChallengeOption(verifier), oidc.Nonce(deriveNonce(verifier))), state, verifier}, nil
}

// Complete returns the user's name and a session token. That has only the groups that isRelevant accepts, since a proxy limits a header's size.
func (s *SignIn) Complete(ctx context.Context, pageURL, code, verifier string, isRelevant func(group string) bool) (user, token string, err error) {
	ctx = withProviderClient(ctx)
	config, err := s.loadConfig(ctx, pageURL)
	if err != nil {
		return "", "", err
	}
	response, err := config.Exchange(ctx, code, oauth2.VerifierOption(verifier))
	if err != nil {
		return "", "", fmt.Errorf("the provider does not accept the sign-in: %w", err)
	}
	encoded, _ := response.Extra("id_token").(string) // Verify rejects an empty one.
	idToken, err := s.provider.Load().Verifier(&oidc.Config{ClientID: s.ClientID}).Verify(ctx, encoded)
	if err != nil {
		return "", "", err
	} else if idToken.Nonce != deriveNonce(verifier) {
		return "", "", errors.New("another browser has begun this sign-in; sign in again")
	}
	var claims map[string]any
	if err := idToken.Claims(&claims); err != nil {
		return "", "", err
	}
	signedIn := session{Subject: idToken.Subject, Issuer: s.Issuer, Expiry: jwt.NewNumericDate(time.Now().Add(sessionLifetime))}
	// Anyone may be able to enter an address that is not verified.
	if email, _ := claims["email"].(string); email != "" && claims["email_verified"] == true {
		signedIn.Subject = email
	}
	groups, _ := claims[s.GroupsClaim].([]any)
	for _, value := range append(groups, claims[s.GroupsClaim]) { // A single group may be a string.
		if group, isText := value.(string); isText && isRelevant(group) {
			signedIn.Groups = append(signedIn.Groups, group)
		}
	}
	signer, err := jose.NewSigner(jose.SigningKey{Algorithm: jose.HS256, Key: s.getKey()}, nil)
	if err == nil {
		token, err = jwt.Signed(signer).Claims(signedIn).Serialize()
	}
	return signedIn.Subject, token, err
}

func (s *SignIn) getKey() []byte { return new(sha256.Sum256([]byte(s.SessionSecret)))[:] }

// verifySession accepts no token if s is nil.
func (s *SignIn) verifySession(token string) (user session, isValid bool) {
	parsed, err := jwt.ParseSigned(token, []jose.SignatureAlgorithm{jose.HS256})
	if s == nil || err != nil || parsed.Claims(s.getKey(), &user) != nil {
		return session{}, false
	}
	return user, user.Subject != "" && user.ValidateWithLeeway(jwt.Expected{Issuer: s.Issuer}, 0) == nil
}
