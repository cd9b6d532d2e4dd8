// Fetches the page at this address with the token, which is kept where only this port's pages can read it.

{
  const address = new URL(location.href);
  const given = address.searchParams.get('token')?.trim();
  if (address.searchParams.has('token')) {
    address.searchParams.delete('token');
    history.replaceState(null, '', address);
  }
  const token = given || localStorage.getItem('token');

  // The parser waits for it, so the page loads as if the server had sent it at once.
  const request = new XMLHttpRequest();
  request.open('GET', address, false);
  request.setRequestHeader('Authorization', `Bearer ${encodeURIComponent(token ?? '')}`);
  request.send();
  if (given && request.status !== 401) localStorage.setItem('token', given);

  if (request.getResponseHeader('content-type')?.startsWith('text/html')) {
    document.write(request.responseText);
  } else {
    addEventListener('DOMContentLoaded', async () => {
      const { download } = await import('./page.js');
      document.body.textContent = await download(address.href);
    });
  }
}
