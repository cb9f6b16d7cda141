function [result, coordinates, down_coordinates] = rowpipe(chain, x, dim, varargin)
%ROWPIPE Run a chain of operations along one dimension of an array.
%   RESULT = ROWPIPE(CHAIN, X, DIM) runs CHAIN on every vector of X along DIM. X may be real, complex, integer or
%   logical. As with FFT or SUM, only dimension DIM changes its size; a total leaves 1 in all the others.
%   Several named columns come as the fields of a struct. Within CHAIN, columns and rows count from 0.
%
%   ROWPIPE(CHAIN, X, [DOWN ACROSS]) runs it on every plane of those two dimensions.
%   ROWPIPE(..., '@NAME', ARRAY) gives the operand that the chain calls @NAME.
%   ROWPIPE(..., 'FLAG', TEXT) gives a flag of `rowpipe run`, such as 'connect' or 'precision'.
%   [RESULT, COORDINATES] = ROWPIPE(...) also tells where each sample along DIM lies, such as its frequency.
%   If the result has planes, those run across them, and a third output runs down.
%
%       fit = rowpipe('sub @dark | dc | rfft | slice 30:40 | phasefit', frames, 3, '@dark', dark);
%       imagesc(fit.delay)
%
%   It needs the rowpipe command on the PATH, and passes arrays of under 2 GiB through TEMPDIR. An error is
%   rowpipe:invalid, rowpipe:unavailable (try again) or rowpipe:failed, with the daemon's message.

    narginchk(3, Inf);
    validateattributes(dim, {'numeric'}, {'vector', 'integer', '>=', 1, '<=', ndims(x)}, 'rowpipe', 'DIM');
    if mod(numel(varargin), 2)
        error('rowpipe:invalid', 'rowpipe: operands and flags come in pairs of a name and a value');
    end
    folder = tempname();
    mkdir(folder);
    cleanup = onCleanup(@() remove(folder));

    output = fullfile(folder, 'result.mat');
    numbers = sprintf('%d,', dim - 1);
    words = {'--json', ['--axis=' numbers(1:end - 1)], ['--output=' output]};
    for i = 1:2:numel(varargin)
        name = char(varargin{i});
        if strncmp(name, '@', 1)
            words{end + 1} = ['--with=' name(2:end) '=' store(varargin{i + 1}, name, folder, i)];
        else
            words{end + 1} = ['--' name '=' num2str(varargin{i + 1})];
        end
    end
    report = jsondecode(execute([words, {'--', char(chain), store(x, 'X', folder, 0)}], folder));
    if isfield(report, 'axes')  % the result has planes
        shape = report.shape(:)';
        across = report.axes(2) + 1;
        down_coordinates = report.down_start + report.down_step * (0:shape(report.axes(1) + 1) - 1);
    else
        shape = size(x);
        shape(dim) = 1;
        if prod(shape) * report.row_length ~= prod(report.shape)  % a total
            shape(:) = 1;
        end
        across = min(dim);
        shape(across) = report.row_length;
        down_coordinates = [];
    end
    coordinates = report.start + report.step * (0:shape(across) - 1);

    % The file has a variable for each named column, or else one for the whole result.
    result = load(output);
    result = rmfield(result, intersect(fieldnames(result), {'chain', 'coordinates', 'down_coordinates'}));
    names = fieldnames(result);
    shape(across) = shape(across) / max(numel(report.columns), 1);
    result = structfun(@(values) reshape(values, shape), result, 'UniformOutput', false);
    if isscalar(names)
        result = result.(names{1});
    end
end

function file = store(array, name, folder, number)
    facts = whos('array');
    if ~(isnumeric(array) || islogical(array)) || issparse(array) || facts.bytes >= 2^31
        error('rowpipe:invalid', 'rowpipe: %s must be a full numeric or logical array of under 2 GiB', name);
    end
    file = fullfile(folder, sprintf('%d.mat', number));
    save(file, 'array', '-v6');  % uncompressed, so that it streams
end

function printed = execute(words, folder)
    words = cellfun(@quote, words, 'UniformOutput', false);
    messages = fullfile(folder, 'messages');
    % MATLAB points LD_LIBRARY_PATH at its own copies of HDF5 and other libraries.
    [status, printed] = system(['env -u LD_LIBRARY_PATH rowpipe run' words{:} ' </dev/null 2>' quote(messages)]);
    if status ~= 0
        kinds = {'failed', 'invalid', 'unavailable'};
        error(['rowpipe:' kinds{1 + (status == 2) + 2 * (status == 75)}], '%s', strtrim(fileread(messages)));
    end
end

function remove(folder)
    system(['rm -r --' quote(folder)]);  % RMDIR would ask first in Octave
end

function quoted = quote(word)
    quoted = [' ''' strrep(word, '''', '''\''''') ''''];
end
