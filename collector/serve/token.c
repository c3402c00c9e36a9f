#include "collector/serve/token.h"

#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "collector/util/fail.h"

#define BLANKS " \t\r\n"

/* Returns NULL, or says what is wrong and keeps the token that it had. */
static const char *read_token(struct token *token)
{
    char text[TOKEN_BYTES + 1] = "";
    int file = open(token->path, O_RDONLY | O_NOCTTY | O_CLOEXEC);
    ssize_t size = file < 0 ? -1 : read(file, text, TOKEN_BYTES);
    int error = errno;

    if (file >= 0)
        close(file);
    if (size < 0)
        return strerror(error);
    if (size == TOKEN_BYTES)
        return "it is too long for a token";

    const char *start = text + strspn(text, BLANKS), *end = start;
    while (*end > ' ' && *end <= '~')
        end++;
    if (end + strspn(end, BLANKS) != text + size)
        return "a token is one word of printable ASCII";
    if (end == start)
        return "the file is empty";
    *(char *)mempcpy(token->text, start, (size_t)(end - start)) = '\0';
    return NULL;
}

int token_open(struct token *token, const char *path)
{
    token->path = path;

    const char *why = path ? read_token(token) : NULL;
    return why ? fail(-EINVAL, "cannot take a token from \"%s\": %s", path, why) : 0;
}

const char *token_text(struct token *token)
{
    struct stat status;

    if (token->path && !stat(token->path, &status) && S_ISREG(status.st_mode))
        read_token(token);
    return token->text;
}

bool token_matches(struct token *token, const char *offered)
{
    const char *text = token_text(token);
    size_t length = strlen(text), offered_length = strlen(offered);
    volatile unsigned difference = length != offered_length;

    for (size_t i = 0; length && i < offered_length; i++)
        difference |= (unsigned char)(text[i % length] ^ offered[i]);
    return !difference;
}
