#include "collector/serve/token.h"

#include <fcntl.h>
#include <iconv.h>
#include <stdint.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "collector/util/fail.h"

#define BLANKS " \t\r\n"
#define UTF8_BOM "\xef\xbb\xbf"

/* PowerShell's `>` writes UTF-16. Returns the new size, or -1. */
static ssize_t convert_utf16(char text[static TOKEN_BYTES + 1], size_t size)
{
    char converted[TOKEN_BYTES + 1] = "", *from = text, *to = converted;
    size_t room = TOKEN_BYTES - 1;
    iconv_t converter = iconv_open("UTF-8", "UTF-16");

    if ((intptr_t)converter == -1)
        return -1;
    iconv(converter, &from, &size, &to, &room);
    iconv_close(converter);
    memcpy(text, converted, sizeof converted);
    return size ? -1 : to - converted;
}

/* These two return NULL, or say what is wrong. */
static const char *parse_token(struct token *token, char text[static TOKEN_BYTES + 1], ssize_t size)
{
    if (size == TOKEN_BYTES)
        return "it is too long for a token";
    if ((memcmp(text, "\xff\xfe", 2) == 0 || memcmp(text, "\xfe\xff", 2) == 0) &&
        (size = convert_utf16(text, (size_t)size)) < 0)
        return "it cannot be read as UTF-16; save it as UTF-8";

    const char *start = text + (memcmp(text, UTF8_BOM, 3) == 0 ? 3 : 0);
    start += strspn(start, BLANKS);

    const char *end = start;
    while (*end > ' ' && *end <= '~')
        end++;
    if (end + strspn(end, BLANKS) != text + size)
        return "a token is one word of printable ASCII";
    if (end == start)
        return "the file is empty";
    *(char *)mempcpy(token->text, start, (size_t)(end - start)) = '\0';
    return NULL;
}

static const char *read_token(struct token *token, int flags)
{
    char text[TOKEN_BYTES + 1] = "";
    int file = open(token->path, O_RDONLY | O_NOCTTY | O_CLOEXEC | flags);
    ssize_t size = file < 0 ? -1 : read(file, text, TOKEN_BYTES);
    int error = errno;

    if (file >= 0)
        close(file);
    token->text[0] = '\0';
    return size < 0 ? strerror(error) : parse_token(token, text, size);
}

int token_open(struct token *token, const char *path, const char *consequence)
{
    struct stat status;

    token->path = path;
    token->consequence = consequence;
    token->is_read_once = path && !stat(path, &status) && !S_ISREG(status.st_mode);

    const char *why = path ? read_token(token, 0) : NULL;
    return why ? fail(-EINVAL, "cannot take a token from \"%s\": %s", path, why) : 0;
}

const char *token_text(struct token *token)
{
    if (!token->path || token->is_read_once)
        return token->text;

    bool had_token = *token->text;
    const char *why = read_token(token, O_NONBLOCK);
    if (why && had_token)
        say("cannot take a token from \"%s\": %s; until that is mended, %s", token->path, why,
            token->consequence);
    if (!why && !had_token)
        say("\"%s\" has a token again", token->path);
    return why ? NULL : token->text;
}

bool token_matches(struct token *token, const char *offered)
{
    const char *text = token_text(token) ?: "";
    size_t length = strlen(text), offered_length = strlen(offered);
    volatile unsigned difference = !length || length != offered_length;

    for (size_t i = 0; length && i < offered_length; i++)
        difference |= (unsigned char)(text[i % length] ^ offered[i]);
    return !difference;
}
